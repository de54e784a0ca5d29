/* A frame as lines of text, in bcc's manner: "name+0x1f [module]". */
#pragma once

#include "base/text.h"
#include "sample/numbered_stack.h"

enum address_style {
    ADDRESS_NONE,
    ADDRESS_PREFIXED, /* with "0x" */
    ADDRESS_LEFT,     /* bare, at that side of a column */
    ADDRESS_RIGHT,
};

/* The lines of the frames that have been printed, all in one style. All zeros is an empty one. */
struct frame_text_cache {
    uint64_t generation; /* the symbolizer's */
    VECTOR(struct cached_frame) by_id;
    struct text lines;
};

void frame_text_cache_deinit(struct frame_text_cache *cache);

struct frame_style {
    const char *indent;
    enum address_style address;
    bool offset;
    bool module;
    struct frame_text_cache *cache; /* may be NULL */
};

/* Appends " at FILE:LINE", if that is known. */
void frame_text_append_place(struct text *text, const struct symbol *symbol);

/* Appends the physical function alone, with no indent and no newline. */
void frame_text_append_name(struct text *text, const struct named_frame *named,
                            const struct frame_style *style);

/* Appends a line for each function, inlined or not, and one more if the stack is cut short. */
struct error *frame_text_append_stack(struct text *text, struct symbolizer *symbolizer,
                                      struct stack_part part, const struct frame_style *style);

/* Whether it is one of those in the kernel that every wait ends in, and that so say nothing of it. */
bool is_scheduler_function(const char *name);

/* Returns "kernel", "native", or the name of the runtime whose frame it is. */
const char *frame_kind_name(const struct named_frame *named);
