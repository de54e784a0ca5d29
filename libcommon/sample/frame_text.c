#include "sample/frame_text.h"

#include <inttypes.h>

#include "runtimes/runtime.h"

struct cached_frame {
    size_t start; /* in the cache's lines */
    size_t size;  /* 0 if it has not been printed */
    size_t inlined_count;
};

void frame_text_cache_deinit(struct frame_text_cache *cache)
{
    free(cache->by_id.items);
    text_deinit(&cache->lines);
    *cache = (struct frame_text_cache){0};
}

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

static struct error *append_cached(struct text *text, uint32_t id, const struct named_frame *named,
                                   const struct frame_style *style)
{
    struct frame_text_cache *cache = style->cache;

    while (cache->by_id.count <= id)
        TRY_ALLOC(VECTOR_PUSH(&cache->by_id, (struct cached_frame){0}));

    struct cached_frame *cached = &cache->by_id.items[id];
    if (!cached->size) {
        const size_t start = cache->lines.chars.count;

        frame_text_append(&cache->lines, named, style);
        TRY_ALLOC(!cache->lines.failed);
        *cached = (struct cached_frame){start, cache->lines.chars.count - start, named->inlined_count};
    }
    /* Whether the innermost inlined function is shown depends on the frame's callee. */
    if (cached->inlined_count == named->inlined_count)
        text_append_bytes(text, cache->lines.chars.items + cached->start, cached->size);
    else
        frame_text_append(text, named, style);
    return NULL;
}

struct error *frame_text_append_stack(struct text *text, struct symbolizer *symbolizer,
                                      struct stack_part part, const struct frame_style *style)
{
    if (style->cache && style->cache->generation != symbolizer_generation(symbolizer)) {
        frame_text_cache_deinit(style->cache);
        style->cache->generation = symbolizer_generation(symbolizer);
    }
    for (size_t i = 0; i < part.count; i++) {
        struct named_frame named;

        TRY(symbolizer_name_in_stack(symbolizer, part.frames, i, &named));
        /* A runtime may yet change the name of one of its own frames. */
        if (style->cache && (named.frame.kind == FRAME_FILE || named.frame.kind == FRAME_KERNEL))
            TRY(append_cached(text, part.frames[i], &named, style));
        else
            frame_text_append(text, &named, style);
    }
    if (part.end != STACK_WHOLE)
        text_printf(text, "%s%s\n", style->indent, stack_end_mark(part.end));
    return NULL;
}

bool is_scheduler_function(const char *name)
{
    return name_matches_any(name, PATTERNS("schedule", "schedule_[thpi]*", "__schedule", "io_schedule*",
                                           "*preempt_schedule*", "finish_task_switch*"));
}

const char *frame_kind_name(const struct named_frame *named)
{
    return named->frame.kind == FRAME_KERNEL ? "kernel" : runtime_name(named->runtime);
}
