#include "formats/folded_reader.h"

#include <ctype.h>
#include <errno.h>

#include "runtimes/runtime.h"

#define ANNOTATION_SIZE strlen("_[k]")
#define DELIMITER ";-;" /* between user and kernel frames */
#define BEFORE_LINK ";" LINK_MARK ";"

static struct bytes without_trailing_space(struct bytes text)
{
    while (text.size && isspace(text.data[text.size - 1]))
        text.size--;
    return text;
}

static struct folded_line bad(const char *problem)
{
    return (struct folded_line){.kind = LINE_BAD, .problem = problem};
}

static struct bytes first_frame(struct bytes stack)
{
    const uint8_t *semicolon = memchr(stack.data, ';', stack.size);

    return (struct bytes){stack.data, semicolon ? (size_t)(semicolon - stack.data) : stack.size};
}

static bool is_raw(struct bytes frame)
{
    return raw_frame_parse(frame, &(struct raw_frame){0});
}

static bool is_raw_with_a_count(struct bytes frame)
{
    const uint8_t *at = memchr(frame.data, '@', frame.size);
    const uint8_t *end = at ? memmem(at, frame.size - (size_t)(at - frame.data), "] ", 2) : NULL;
    const size_t length = end ? (size_t)(end + 1 - frame.data) : 0;

    return end && length + 1 < frame.size && isdigit(end[2]) && is_raw((struct bytes){frame.data, length});
}

static bool has_frame(struct bytes stack, bool (*is_wanted)(struct bytes frame))
{
    for (;;) {
        const struct bytes frame = first_frame(stack);

        if (is_wanted(frame))
            return true;
        if (frame.size == stack.size)
            return false;
        stack = bytes_after(stack, frame.size + 1);
    }
}

struct folded_line folded_line_parse(struct bytes line)
{
    /* Each of several files that were joined may have had one. */
    while (bytes_start_with(line, BYTE_ORDER_MARK))
        line = bytes_after(line, strlen(BYTE_ORDER_MARK));
    line = without_trailing_space(line);
    if (!line.size)
        return (struct folded_line){.kind = LINE_BLANK};
    if (memchr(line.data, '\0', line.size))
        return bad("it has a zero byte, so it is not text");

    size_t start = line.size;
    while (start && (isdigit(line.data[start - 1]) || line.data[start - 1] == '.'))
        start--;
    if (start == line.size || !isdigit(line.data[start]) || !start || !isblank(line.data[start - 1]))
        return bad("it does not end in a space and a count");

    char number[32] = "", *end;
    memcpy(number, line.data + start, MIN(line.size - start, sizeof(number) - 1));
    errno = 0;

    struct folded_line result = {LINE_STACK,
                                 line,
                                 without_trailing_space((struct bytes){line.data, start}),
                                 strtoull(number, &end, 10),
                                 NULL,
                                 false};
    if (errno || result.count > INT64_MAX || (*end && strchr(end + 1, '.')))
        return bad("its count is too large, or is no number");
    if (!result.stack.size)
        return bad("it has a count and no stack");
    if (has_frame(result.stack, is_raw_with_a_count))
        return bad("it has two counts; were files joined without a newline between them?");
    result.has_raw_frame = has_frame(result.stack, is_raw);
    if (*end && end[1 + strspn(end + 1, "0")]) {
        result.kind = LINE_FRACTIONAL;
        result.count += end[1] >= '5';
    }
    return result;
}

/* "operator=" and "f(int=1)" are functions. */
static bool read_label(struct bytes frame, struct label_set *labels)
{
    const uint8_t *equals = memchr(frame.data, '=', frame.size);
    const size_t length = equals ? (size_t)(equals - frame.data) : 0;
    char key[MAX_KEY_SIZE + sizeof("app.")] = "";

    if (!length || length >= sizeof(key))
        return false;
    memcpy(key, frame.data, length);
    if (strpbrk(key, "([<:") || !strncmp(key, "operator", strlen("operator")))
        return false;

    const struct bytes value = bytes_after(frame, length + 1);
    if (!label_set_find(labels, key) &&
        !(value.size == strlen("(none)") && bytes_start_with(value, "(none)")))
        label_set_add_builtin(labels, key, value);
    return true;
}

/* Returns what follows the labels. */
static struct bytes read_labels(struct bytes stack, struct label_set *labels)
{
    for (size_t count = 0; count < 4 * MAX_LABELS; count++) {
        const struct bytes frame = first_frame(stack);

        if (frame.size == stack.size || !read_label(frame, labels))
            break;
        stack = bytes_after(stack, frame.size + 1);
    }
    return stack;
}

/* Annotations are flamegraph.pl's, with async-profiler's two more for code that a JVM ran. */
static struct error *describe_frame(const char *text, struct recording *recording, struct named_frame *named)
{
    struct bytes name = bytes_of_string(text);
    const bool is_kernel = bytes_end_with(name, "_[k]"), is_generated = bytes_end_with(name, "_[j]") ||
                                                                        bytes_end_with(name, "_[0]") ||
                                                                        bytes_end_with(name, "_[1]");

    name.size -= (is_kernel || is_generated) && !recording->stays_folded ? ANNOTATION_SIZE : 0;
    *named = (struct named_frame){.frame.kind = is_kernel ? FRAME_KERNEL : FRAME_NAMED,
                                  .module_name = is_kernel ? "kernel" : NULL,
                                  .runtime = is_generated ? RUNTIME_PERF_MAP : runtime_of_title(text),
                                  .is_named = *text != '[',
                                  .is_verbatim = true};
    TRY_ALLOC(named->physical.name = recording_string(recording, name));
    return NULL;
}

static struct error *push_text(struct bytes text, bool is_kernel, struct recording *recording)
{
    const char *name = recording_string(recording, text);
    struct named_frame *named = map_get(&recording->verbatim, (uintptr_t)name);

    TRY_ALLOC(name);
    if (!named) {
        TRY_ALLOC(named = arena_alloc(&recording->arena, sizeof(*named)));
        TRY(describe_frame(name, recording, named));
        TRY_ALLOC(map_put(&recording->verbatim, (uintptr_t)name, named));
    }
    if (!is_kernel && !recording->inlined.count)
        return recording_push_named(recording, named);

    struct named_frame changed = *named;
    changed.frame.kind = is_kernel ? FRAME_KERNEL : named->frame.kind;
    changed.module_name = is_kernel ? "kernel" : named->module_name;
    return recording_push_frame(recording, &changed);
}

static struct error *push_frame(struct bytes text, bool is_kernel, bool may_be_inlined,
                                struct recording *recording)
{
    const struct module *module;
    struct raw_frame raw;

    if (may_be_inlined && bytes_end_with(text, "_[i]")) {
        const char *name =
            recording_string(recording, (struct bytes){text.data, text.size - ANNOTATION_SIZE});

        TRY_ALLOC(name);
        return recording_push_inlined(recording, (struct symbol){.name = name});
    }
    if (!raw_frame_parse(text, &raw))
        return push_text(text, is_kernel, recording);
    TRY(recording_module(recording, raw.key, raw.name, &module));
    return recording_push_raw(recording, module, raw.offset);
}

static struct error *push_frames(const struct folded_line *line, struct bytes rest,
                                 struct recording *recording)
{
    const uint8_t *delimiter = memmem(rest.data, rest.size, DELIMITER, strlen(DELIMITER));
    /* What a raw frame has inlined is not known until it is named. */
    const bool reads_inlined = !recording->stays_folded && !line->has_raw_frame;

    for (const uint8_t *semicolon; (semicolon = memrchr(rest.data, ';', rest.size));) {
        if (semicolon != delimiter || recording->stays_folded)
            TRY(push_frame(bytes_after(rest, (size_t)(semicolon - rest.data) + 1),
                           delimiter && semicolon > delimiter, reads_inlined, recording));
        rest.size = (size_t)(semicolon - rest.data);
    }
    return push_frame(rest, false, false, recording);
}

/* A waker's frames run from its leaf to its name. */
static struct error *push_waker(const struct folded_line *line, struct bytes frames,
                                struct recording *recording)
{
    SCOPED(text) struct text forwards = {0};

    text_append_reversed(&forwards, frames, ';');

    const struct bytes all = text_bytes(&forwards), root = first_frame(all);
    const char *name = recording_string(recording, root);
    TRY_ALLOC(name && !forwards.failed);
    if (root.size < all.size)
        TRY(push_frames(line, bytes_after(all, root.size + 1), recording));
    return recording_link_stack(recording, (struct waker){.name = name});
}

static struct error *push_chain(const struct folded_line *line, struct bytes rest,
                                struct recording *recording)
{
    struct bytes parts[MOST_LINKS + 2] = {rest};
    size_t count = 0;

    for (const uint8_t *mark; count <= MOST_LINKS && (mark = memmem(parts[count].data, parts[count].size,
                                                                    BEFORE_LINK, strlen(BEFORE_LINK)));
         count++) {
        const size_t size = (size_t)(mark - parts[count].data);

        parts[count + 1] = bytes_after(parts[count], size + strlen(BEFORE_LINK));
        parts[count].size = size;
    }
    if (!is_chain_length(count))
        return push_frames(line, rest, recording);
    for (; count; count--)
        TRY(count % 2 ? push_waker(line, parts[count], recording)
                      : push_frames(line, parts[count], recording)
                            ?: recording_link_stack(recording, (struct waker){0}));
    return push_frames(line, parts[0], recording);
}

struct error *folded_line_read(const struct folded_line *line, struct recording *recording)
{
    if (line->kind == LINE_FRACTIONAL && recording->passes_fractions && !line->has_raw_frame) {
        text_append_escaped_bytes(&recording->passed_through, line->text.data, line->text.size);
        text_append(&recording->passed_through, "\n");
        TRY_ALLOC(!recording->passed_through.failed);
        return NULL;
    }
    recording->type.events = recording->type.events ?: "samples";

    const bool as_whole = recording->stays_folded && !recording->needs_frames && !line->has_raw_frame;
    const struct bytes frames = read_labels(line->stack, &recording->labels);
    const struct bytes rest = recording->labels_leave_stack ? frames : line->stack;
    struct error *error = as_whole ? push_text(rest, false, recording) : push_chain(line, rest, recording);

    error =
        error
            ?: recording_add_stack(recording, &(struct weight){.value = line->count, .events = line->count},
                                   (struct time_span){0});
    recording_drop_stack(recording);
    return error;
}

struct error *folded_read(FILE *file, struct text *text, struct recording *recording)
{
    struct text_lines lines = {.file = file, .text = text};
    size_t accepted = 0;

    if (sample_type_is_weighted(&recording->type))
        return error_new("folded text cannot be added to a profile of %s; give it in a run of its own",
                         recording->type.events);
    for (;;) {
        struct bytes bytes;

        TRY(text_lines_next(&lines, &bytes));
        if (!bytes.size)
            return text_lines_finish(&lines, accepted, recording);

        const struct folded_line line = folded_line_parse(bytes);
        if (line.kind == LINE_BAD) {
            text_lines_reject(&lines, lines.number, line.problem);
        } else if (line.kind != LINE_BLANK) {
            accepted++;
            TRY(folded_line_read(&line, recording));
        }
    }
}
