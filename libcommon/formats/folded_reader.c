#include "formats/folded_reader.h"

#include <ctype.h>
#include <errno.h>

#include "base/memory.h"

#define MAX_COMPLAINTS 20 /* about the lines of one file */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool starts_with(struct bytes text, const char *start)
{
    return text.size >= strlen(start) && !memcmp(text.data, start, strlen(start));
}

static struct bytes after(struct bytes text, size_t count)
{
    return (struct bytes){text.data + count, text.size - count};
}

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
        stack = after(stack, frame.size + 1);
    }
}

struct bytes folded_next_line(struct bytes *text)
{
    size_t length = 1;

    while (length < text->size && text->data[length - 1] != '\n' &&
           !(text->data[length - 1] == '\r' && !isspace(text->data[length])) &&
           !(text->data[length] == (uint8_t)*BYTE_ORDER_MARK && isdigit(text->data[length - 1]) &&
             starts_with(after(*text, length), BYTE_ORDER_MARK)))
        length++;

    const struct bytes line = {text->data, length};
    *text = after(*text, length);
    return line;
}

struct folded_line folded_line_parse(struct bytes line)
{
    /* Each of several files that were joined may have had one. */
    while (starts_with(line, BYTE_ORDER_MARK))
        line = after(line, strlen(BYTE_ORDER_MARK));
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

    const struct bytes value = after(frame, length + 1);
    if (!label_set_find(labels, key) && !(value.size == strlen("(none)") && starts_with(value, "(none)")))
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
        stack = after(stack, frame.size + 1);
    }
    return stack;
}

static struct error *push_frame(struct bytes text, struct recording *recording)
{
    const struct module *module;
    struct raw_frame raw;

    if (!raw_frame_parse(text, &raw))
        return recording_push_text(recording, text);
    TRY(recording_module(recording, raw.key, raw.name, &module));
    return recording_push_raw(recording, module, raw.offset);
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

    const bool as_whole = recording->stays_folded && !line->has_raw_frame;
    const struct bytes frames = read_labels(line->stack, &recording->labels);
    struct bytes rest = recording->labels_leave_stack ? frames : line->stack;

    for (const uint8_t *semicolon; !as_whole && (semicolon = memrchr(rest.data, ';', rest.size));) {
        TRY(push_frame(after(rest, (size_t)(semicolon - rest.data) + 1), recording));
        rest.size = (size_t)(semicolon - rest.data);
    }
    TRY(push_frame(rest, recording));
    return recording_finish_stack(recording, &(struct weight){.value = line->count, .events = line->count});
}

/* Appends up to a newline. Unlike getline(), it gives up on a line that does not fit. */
static struct error *read_line(FILE *file, struct text *line)
{
    char block[4096];
    int byte = 0;

    while (byte != '\n' && byte != EOF) {
        size_t size = 0;

        while (size < sizeof(block) && byte != '\n' && (byte = getc_unlocked(file)) != EOF)
            block[size++] = (char)byte;
        TRY(memory_check_growth(line->chars.count, line->chars.count + size));
        text_append_bytes(line, block, size);
        TRY_ALLOC(!line->failed);
    }
    return ferror(file) ? error_errno(errno, "cannot read it") : NULL;
}

struct error *folded_read(FILE *file, struct text *text, struct recording *recording)
{
    size_t bad_lines = 0, number = 0;

    if (sample_type_is_weighted(&recording->type))
        return error_new("folded text cannot be added to a profile of %s; give it in a run of its own",
                         recording->type.events);
    if (starts_with(text_bytes(text), "\xff\xfe") || starts_with(text_bytes(text), "\xfe\xff"))
        return error_new("it is UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`");
    for (;; text_clear(text)) {
        TRY(read_line(file, text));
        if (!text->chars.count)
            break;
        for (struct bytes rest = text_bytes(text); rest.size;) {
            const struct folded_line line = folded_line_parse(folded_next_line(&rest));

            number++;
            if (line.kind == LINE_BAD && ++bad_lines <= MAX_COMPLAINTS)
                recording->on_error(recording->context,
                                    error_new("line %zu was left out: %s", number, line.problem));
            else if (line.kind == LINE_STACK || line.kind == LINE_FRACTIONAL)
                TRY(folded_line_read(&line, recording));
        }
    }
    return bad_lines > MAX_COMPLAINTS ? error_new("%zu more lines were left out", bad_lines - MAX_COMPLAINTS)
                                      : NULL;
}
