/*
 * Counted stacks that stand on their own. A slice has its own copy of every name, so it outlives the
 * processes, the files and the symbolizer that its stacks came from, and any one thread may read it.
 */
#pragma once

#include "base/interner.h"
#include "sample/aggregate.h"

/* All zeros is an empty one, until something is added. */
struct slice {
    struct aggregate *aggregate;
    struct symbolizer *symbolizer;
    struct interner copies; /* of frames, and of all that they point to; equal ones share an address */
};

void slice_deinit(struct slice *slice);

/* Adds the rows of `aggregate`, whose frames `symbolizer` names, as aggregate_merge() does. */
struct error *slice_add(struct slice *slice, const struct aggregate *aggregate, struct symbolizer *symbolizer,
                        uint64_t since);
