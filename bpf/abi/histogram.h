/*
 * A histogram that BPF or user space can fill. Each power of two is cut into 16 buckets, so the middle of a
 * bucket is within 3.2% of every value in it, and values below 32 are exact.
 */
#pragma once

#include <linux/types.h>

enum {
    HISTOGRAM_STEP_BITS = 4,
    HISTOGRAM_STEPS = 1 << HISTOGRAM_STEP_BITS,
    HISTOGRAM_BUCKETS = (64 - HISTOGRAM_STEP_BITS + 1) * HISTOGRAM_STEPS,
};

/* All zeros is an empty one. */
struct histogram {
    __u64 total;
    __u64 max;
    __u64 counts[HISTOGRAM_BUCKETS];
};

/* BPF has no instruction that counts leading zeros. */
static inline __u32 histogram_bucket(__u64 value)
{
    __u32 shift = 0;

    for (__u32 step = 32; step; step /= 2)
        if (value >> shift >> step >= HISTOGRAM_STEPS)
            shift += step;
    return shift * HISTOGRAM_STEPS + (__u32)(value >> shift);
}

/* Not atomic, so BPF needs a histogram for each CPU. */
static inline void histogram_add(struct histogram *histogram, __u64 value)
{
    const __u32 bucket = histogram_bucket(value);

    if (bucket < HISTOGRAM_BUCKETS)
        histogram->counts[bucket]++;
    histogram->total += value;
    if (value > histogram->max)
        histogram->max = value;
}
