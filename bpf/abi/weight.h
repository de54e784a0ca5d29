/* How much an event counts for. Shared by BPF and user space. */
#pragma once

#include <linux/types.h>

struct weight {
    __u64 value;  /* a number of events, or nanoseconds */
    __u64 events; /* that it sums up */
    __u64 least;  /* the extremes among those, if they are waits; else 0 */
    __u64 most;
};

#define ONE_EVENT ((struct weight){.value = 1, .events = 1})

static inline void weight_widen(struct weight *sum, const struct weight *more)
{
    if (more->least && (more->least < sum->least || !sum->least))
        sum->least = more->least;
    if (more->most > sum->most)
        sum->most = more->most;
}

static inline void weight_add(struct weight *sum, const struct weight *more)
{
    sum->value += more->value;
    sum->events += more->events;
    weight_widen(sum, more);
}
