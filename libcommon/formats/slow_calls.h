/* funcslower's rows, in text and in JSON. */
#pragma once

#include "formats/format.h"
#include "sample/call_pieces.h"

struct slow_call_layout {
    bool is_json;
    bool in_microseconds;
    bool kernel_stack;
    bool user_stack;
    uint32_t argument_count;

    const struct call_section *call; /* these two are of the event in hand */
    const struct call_parts *parts;
};

void slow_calls_append_titles(const struct slow_call_layout *layout, const struct event_style *style,
                              struct text *text);

/* The layout must outlive the result. */
struct event_printer slow_calls_printer(struct slow_call_layout *layout);
