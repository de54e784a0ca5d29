/* How much an event counts for. Shared by BPF and user space. */
#pragma once

#include <linux/types.h>

struct weight {
    __u64 value;  /* a number of events, or nanoseconds */
    __u64 events; /* that it sums up */
    __u64 min;    /* the extremes among those, if they are waits; else 0 */
    __u64 max;
    __u64 until; /* if the value is a length of time: when that ended, by the kernel's clock; else 0 */
    /* The parts of a wait that were for a CPU, if they are told apart. They do not overlap, and come last. */
    __u64 queued;
    __u64 throttled;
};

#define ONE_EVENT ((struct weight){.value = 1, .events = 1})

static inline void weight_widen(struct weight *sum, const struct weight *more)
{
    if (more->min && (more->min < sum->min || !sum->min))
        sum->min = more->min;
    if (more->max > sum->max)
        sum->max = more->max;
}

static inline void weight_add(struct weight *sum, const struct weight *more)
{
    sum->value += more->value;
    sum->events += more->events;
    sum->queued += more->queued;
    sum->throttled += more->throttled;
    if (more->until)
        sum->until = more->until;
    weight_widen(sum, more);
}
