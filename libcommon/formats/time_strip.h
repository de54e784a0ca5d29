/* A report's timeline in a few lines of text, by which a spike can be found from a terminal. */
#pragma once

#include "formats/call_tree.h"

enum {
    TIME_STRIP_LINES = 4, /* at most */
};

/* Appends a bar for each of up to `columns` stretches of time, a scale, and the options that pick out the
 * sharpest burst of any function. The report has ticks, and `tree` was built from it. */
struct error *time_strip_append(const struct report *report, const struct call_tree *tree, size_t columns,
                                struct text *text);
