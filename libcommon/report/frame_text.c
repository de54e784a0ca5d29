#include "report/frame_text.h"

#include <inttypes.h>

static void append_address(struct text *text, const struct frame *frame, enum address_style style)
{
    if (style == ADDRESS_PREFIXED)
        text_printf(text, frame->kind == FRAME_KERNEL ? "0x%-16" PRIx64 " " : "0x%016" PRIx64 " ",
                    frame->address);
}

static void append_line(struct text *text, const struct named_frame *named, const struct symbol *symbol,
                        const struct frame_style *style)
{
    text_append(text, style->indent);
    append_address(text, &named->frame, style->address);
    text_append_escaped(text, symbol->name);
    if (symbol != &named->physical)
        text_append(text, " (inlined)");
    else if (style->offset && named->has_offset)
        text_printf(text, "+0x%" PRIx64, named->offset);
    if (style->module && named->module_name) {
        text_append(text, " [");
        text_append_escaped(text, named->module_name);
        text_append(text, "]");
    }
    if (symbol->file) {
        text_append(text, " at ");
        text_append_escaped(text, symbol->file);
        text_printf(text, ":%u", symbol->line);
    }
    text_append(text, "\n");
}

void frame_text_append(struct text *text, const struct named_frame *named, const struct frame_style *style)
{
    for (size_t i = 0; i < named->inlined_count; i++)
        append_line(text, named, &named->inlined[i], style);
    append_line(text, named, &named->physical, style);
}
