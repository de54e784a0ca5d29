/* A frame as lines of text, in bcc's manner: "name+0x1f [module]". */
#pragma once

#include "base/text.h"
#include "symbols/symbolizer.h"

enum address_style {
    ADDRESS_NONE,
    ADDRESS_PREFIXED, /* with "0x" */
};

struct frame_style {
    const char *indent;
    enum address_style address;
    bool offset;
    bool module;
};

/* Appends a line for each inlined function, innermost first, and then one for the physical function. */
void frame_text_append(struct text *text, const struct named_frame *named, const struct frame_style *style);
