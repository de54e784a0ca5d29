#include "report/json.h"

#include <inttypes.h>

#include "base/clock.h"

static void append_character(struct text *line, const uint8_t *bytes, size_t length, uint32_t code_point)
{
    if (code_point == '"' || code_point == '\\')
        text_printf(line, "\\%c", (char)code_point);
    else if (!is_harmless_character(code_point))
        text_printf(line, "\\u%04" PRIx32, code_point);
    else
        text_append_bytes(line, bytes, length);
}

void json_string(struct text *line, const char *string)
{
    if (!string) {
        text_append(line, "null");
        return;
    }
    text_append(line, "\"");
    for (const uint8_t *next = (const uint8_t *)string, *end = next + strlen(string); next < end;) {
        uint32_t code_point;
        const size_t length = utf8_decode(next, (size_t)(end - next), &code_point);

        if (length)
            append_character(line, next, length, code_point);
        else
            text_printf(line, "\\\\x%02x", *next);
        next += length ?: 1;
    }
    text_append(line, "\"");
}

void json_separate(struct text *line)
{
    if (line->chars.count && !strchr("{[", line->chars.items[line->chars.count - 1]))
        text_append(line, ",");
}

void json_key(struct text *line, const char *key)
{
    json_separate(line);
    json_string(line, key);
    text_append(line, ":");
}

void json_number(struct text *line, const char *key, uint64_t number)
{
    json_key(line, key);
    text_printf(line, "%" PRIu64, number);
}

void json_time(struct text *line, const char *key, uint64_t time)
{
    json_key(line, key);
    text_printf(line, "%" PRIu64 ".%06" PRIu64, time / SECOND, time % SECOND / MICROSECOND);
}

void json_labels(struct text *line, const struct label_list *labels)
{
    json_key(line, "labels");
    text_append(line, "{");
    VECTOR_FOR_EACH (label, labels) {
        json_key(line, label->key);
        json_string(line, label->value);
    }
    text_append(line, "}");
}

static void append_place(struct text *line, const struct named_frame *named)
{
    const struct frame *frame = &named->frame;

    if (named->has_offset)
        text_printf(line, ",\"offset\":%" PRIu64, named->offset);
    if (frame->kind != FRAME_FILE)
        return;
    if (frame->module->build_id.size)
        text_printf(line, ",\"build_id\":\"%s\"", build_id_format(&frame->module->build_id).hex);
    text_printf(line, ",\"file_offset\":%" PRIu64, frame->offset);
}

static void append_frame(struct text *line, const struct named_frame *named, const struct symbol *symbol)
{
    json_separate(line);
    text_append(line, "{\"name\":");
    json_string(line, symbol->name);
    json_key(line, "module");
    json_string(line, named->module_name);
    text_append(line, named->is_named ? "" : ",\"nameless\":true");
    text_append(line, named->frame.kind == FRAME_KERNEL ? ",\"kernel\":true" : "");
    if (symbol == &named->physical)
        append_place(line, named);
    else
        text_append(line, ",\"inlined\":true");
    /* A string, since many readers keep only 53 bits of a number. */
    if (named->frame.address)
        text_printf(line, ",\"address\":\"0x%" PRIx64 "\"", named->frame.address);
    if (symbol->file) {
        json_key(line, "file");
        json_string(line, symbol->file);
        text_printf(line, ",\"line\":%" PRIu32, symbol->line);
    }
    text_append(line, "}");
}

static struct error *append_frames(struct text *line, struct symbolizer *symbolizer, struct stack_part part)
{
    for (size_t i = 0; i < part.count; i++) {
        struct named_frame named;

        TRY(symbolizer_name_in_stack(symbolizer, part.frames, i, &named));
        for (size_t depth = 0; depth < named.inlined_count; depth++)
            append_frame(line, &named, &named.inlined[depth]);
        append_frame(line, &named, &named.physical);
    }
    return NULL;
}

struct error *json_stack(struct text *line, struct symbolizer *symbolizer, const struct numbered_stack *stack)
{
    json_key(line, "frames");
    text_append(line, "[");
    TRY(append_frames(line, symbolizer, stack->kernel));
    TRY(append_frames(line, symbolizer, stack->user));
    text_printf(line, "],\"truncated\":%s", stack->user.end || stack->kernel.end ? "true" : "false");
    return NULL;
}
