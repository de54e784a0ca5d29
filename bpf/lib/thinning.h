/*
 * Lowers the sampling rate by passing over ticks. A tick that is taken also stands for those before it, so
 * totals stay exact while the rate changes; a new period for the timer would drop the part of one that had
 * run.
 */
#pragma once

#include "bpf/lib/events.h"

__u32 sampling_stride; /* one tick in about so many is taken; user space may change it at any time */

struct thinning {
    __u32 passed; /* ticks, since the last that was taken */
    __u32 gap;    /* between that one and the next */
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct thinning);
} thinnings SEC(".maps");

/*
 * For each tick of a target: returns how many it stands for, or 0 if it is to be passed over. The gaps are
 * random, or 49 Hz would become 7 Hz or 1 Hz, and keep step with periodic work. Global, so that the verifier
 * goes through what follows once.
 */
__noinline __u32 weigh_tick(void)
{
    struct thinning *thinning = bpf_map_lookup_elem(&thinnings, &(__u32){0});
    const __u32 stride = sampling_stride;

    if (!thinning)
        return 1;

    const __u32 ticks = ++thinning->passed;
    if (ticks < thinning->gap)
        return 0;
    thinning->passed = 0;
    thinning->gap = stride > 1 ? stride - stride / 2 + bpf_get_prandom_u32() % (stride | 1) : 1;
    return ticks;
}
