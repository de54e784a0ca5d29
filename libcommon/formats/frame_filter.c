#include "formats/frame_filter.h"

#include <ctype.h>
#include <limits.h>

#include "sample/frame_text.h"

#define LONGEST_FRAME (NAME_MAX + 2 * sizeof(struct identity_text))

static struct bytes between(const uint8_t *start, const uint8_t *end)
{
    return (struct bytes){start, (size_t)(end - start)};
}

/* Returns the first raw frame, or none. Each closing bracket is tried with the nearest opening one. */
static struct bytes find_frame(struct bytes text, struct raw_frame *raw)
{
    const uint8_t *start = NULL;

    for (const uint8_t *at = text.data; at < text.data + text.size; at++) {
        if (*at == '[')
            start = at;
        else if (*at == ']' && start && (size_t)(at - start) < LONGEST_FRAME &&
                 raw_frame_parse(between(start, at + 1), raw))
            return between(start, at + 1);
    }
    return (struct bytes){0};
}

static bool is_indentation(struct bytes text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!isblank(text.data[i]))
            return false;
    return text.size;
}

static void append_symbol(struct text *result, const struct symbol *symbol)
{
    text_append_escaped(result, symbol->name);
    frame_text_append_place(result, symbol);
}

static struct error *intern_caller(struct symbolizer *symbolizer, struct frame caller)
{
    return symbolizer_intern(symbolizer, &caller, &(uint32_t){0});
}

/* Folded text puts a caller before its callee, and the other text formats put it on the line below. */
struct error *filter_preview_line(struct bytes line, struct recording *recording,
                                  struct symbolizer *symbolizer, const struct module **above)
{
    const uint8_t *done = line.data, *end = line.data + line.size;
    const struct module *callee = TAKE(*above), *left = NULL, *here;
    uint64_t left_offset = 0;
    struct raw_frame raw;

    for (struct bytes found; (found = find_frame(between(done, end), &raw)).size;
         done = found.data + found.size) {
        const struct bytes before = between(done, found.data);

        TRY(recording_module(recording, raw.key, raw.name, &here));
        *above = !left && is_indentation(before) ? here : NULL;
        if (*above && callee)
            TRY(intern_caller(symbolizer, recorded_caller(here, raw.offset, callee)));
        else if (left && before.size == 1 && before.data[0] == ';')
            TRY(intern_caller(symbolizer, recorded_caller(left, left_offset, here)));
        left = here;
        left_offset = raw.offset;
    }
    return NULL;
}

bool filter_is_in_waker(struct bytes line, bool was_in_waker)
{
    return bytes_start_with(line, "    waker: ") ||
           (was_in_waker && !bytes_start_with(line, "    " LINK_MARK));
}

struct error *filter_line(struct bytes line, bool is_in_waker, struct recording *recording,
                          struct symbolizer *symbolizer, struct text *result, struct frame_numbers *frames)
{
    const uint8_t *done = line.data, *end = line.data + line.size;
    struct raw_frame raw;

    for (struct bytes found; (found = find_frame(between(done, end), &raw)).size;
         done = found.data + found.size) {
        const struct bytes before = between(done, found.data);
        struct frame frame = {.kind = FRAME_FILE, .offset = raw.offset};
        const struct named_frame *named;
        uint32_t id;

        TRY(recording_module(recording, raw.key, raw.name, &frame.module));
        TRY(symbolizer_intern(symbolizer, &frame, &id));
        TRY(symbolizer_name(symbolizer, id, &named));
        TRY_ALLOC(VECTOR_PUSH(frames, id));
        text_append_bytes(result, before.data, before.size);

        const size_t inlined_count = done == line.data && is_indentation(before) ? named->inlined_count : 0;
        for (size_t i = 0; i < inlined_count && !is_in_waker; i++) {
            append_symbol(result, &named->inlined[i]);
            text_append(result, " (inlined)\n");
            text_append_bytes(result, before.data, before.size);
        }
        if (named->is_named)
            append_symbol(result, &named->physical);
        else
            text_append_bytes(result, found.data, found.size);
        for (size_t i = inlined_count; i-- > 0 && is_in_waker;) {
            text_append(result, "\n");
            text_append_bytes(result, before.data, before.size);
            append_symbol(result, &named->inlined[i]);
            text_append(result, " (inlined)");
        }
    }
    text_append_bytes(result, done, (size_t)(end - done));
    TRY_ALLOC(!result->failed);
    return NULL;
}
