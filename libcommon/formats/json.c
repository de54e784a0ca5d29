#include "formats/json.h"

#include <inttypes.h>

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
    if (named->file_key)
        text_printf(line, ",\"build_id\":\"%s\"", named->file_key);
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
