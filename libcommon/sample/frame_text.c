#include "sample/frame_text.h"

#include <inttypes.h>

static void append_address(struct text *text, const struct frame *frame, enum address_style style)
{
    if (style == ADDRESS_PREFIXED)
        text_printf(text, frame->kind == FRAME_KERNEL ? "0x%-16" PRIx64 " " : "0x%016" PRIx64 " ",
                    frame->address);
    else if (style != ADDRESS_NONE)
        text_printf(text, style == ADDRESS_LEFT ? "%-16" PRIx64 " " : "%16" PRIx64 " ", frame->address);
}

void frame_text_append_place(struct text *text, const struct symbol *symbol)
{
    if (!symbol->file)
        return;
    text_append(text, " at ");
    text_append_escaped(text, symbol->file);
    text_printf(text, ":%u", symbol->line);
}

static void append_symbol(struct text *text, const struct named_frame *named, const struct symbol *symbol,
                          const struct frame_style *style)
{
    SCOPED(text) struct text title = {0};

    text_append_escaped(text, symbol_title(symbol, &title));
    if (symbol != &named->physical) {
        text_append(text, " (inlined)");
    } else if (style->offset && named->has_offset) {
        text_append(text, "+");
        text_append_hex(text, named->offset);
    }
    if (style->module && named->module_name) {
        text_append(text, " [");
        text_append_escaped(text, named->module_name);
        text_append(text, "]");
    }
    frame_text_append_place(text, symbol);
}

void frame_text_append_name(struct text *text, const struct named_frame *named,
                            const struct frame_style *style)
{
    append_symbol(text, named, &named->physical, style);
}

/* Appends a line for each inlined function, innermost first, and then one for the physical function. */
static void frame_text_append(struct text *text, const struct named_frame *named,
                              const struct frame_style *style)
{
    for (size_t i = 0; i <= named->inlined_count; i++) {
        text_append(text, style->indent);
        append_address(text, &named->frame, style->address);
        append_symbol(text, named, i < named->inlined_count ? &named->inlined[i] : &named->physical, style);
        text_append(text, "\n");
    }
}

struct error *frame_text_append_stack(struct text *text, struct symbolizer *symbolizer,
                                      struct stack_part part, const struct frame_style *style)
{
    for (size_t i = 0; i < part.count; i++) {
        struct named_frame named;

        TRY(symbolizer_name_in_stack(symbolizer, part.frames, i, &named));
        frame_text_append(text, &named, style);
    }
    if (part.end != STACK_WHOLE)
        text_printf(text, "%s%s\n", style->indent, stack_end_mark(part.end));
    return NULL;
}
