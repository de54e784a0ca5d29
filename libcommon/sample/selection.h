/* The part of an aggregate that a user wants to see. It goes by names, so it waits until all frames are in.
 */
#pragma once

#include <regex.h>

#include "sample/aggregate.h"

/* All zeros selects everything. */
struct selection {
    const regex_t *focus; /* that some function of a stack must match; or NULL */
    uint64_t from;        /* these two in time since the start */
    uint64_t until;       /* 0 for the end */
};

static inline bool selection_has_times(const struct selection *selection)
{
    return selection->from || selection->until;
}

/* Narrows the aggregate, and the time that it `covers`. Sets `dropped` to the sum of the values left out. */
struct error *selection_apply(const struct selection *selection, struct aggregate *aggregate,
                              struct symbolizer *symbolizer, struct time_span *covers, uint64_t *dropped);
