/* Gives samples the label "wait". BPF has measured how much of a wait was for a CPU; what the rest was for is
 * told by the names in its kernel stack. */
#pragma once

#include "base/map.h"
#include "sample/sample.h"
#include "symbols/symbolizer.h"

/* All zeros labels nothing. */
struct wait_kinds {
    bool are_told;
    bool hides_kernel_stacks; /* they were taken only for this */
    bool drops_idle;          /* waits for work, as sample/idle_waits.h tells them */
    struct map rules_by_address;
};

void wait_kinds_deinit(struct wait_kinds *kinds);

/* A sample's parts, in the order of time. The first has its events. They point into the sample, and to
 * the last members. */
struct wait_parts {
    struct sample each[3];
    size_t count;
    uint64_t idle; /* the value of a part that was dropped */
    struct stack stack;
    struct frame mark;
    struct label_set labels;
};

struct error *wait_kinds_split(struct wait_kinds *kinds, struct symbolizer *symbolizer,
                               const struct sample *sample, struct wait_parts *parts);
