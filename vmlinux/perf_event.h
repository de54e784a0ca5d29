/* What a sampling program can learn about the event that runs it. */
#pragma once

#include "vmlinux/core.h"

#define PERF_TYPE_HARDWARE 0

/* hw_perf_event.interrupts, once the event is throttled */
#define MAX_INTERRUPTS (~0ULL)

/* The shortest period of a cpu-clock event, in nanoseconds. */
#define SHORTEST_TIMER_PERIOD 10000

struct hrtimer {
    __s64 _softexpires;
} KERNEL_TYPE;

struct hw_perf_event {
    struct hrtimer hrtimer; /* of a software event */
    __u64 sample_period;
    __u64 interrupts;
} KERNEL_TYPE;

struct perf_event_attr {
    __u32 type; /* newer kernels change that of a cpu-clock event */
} KERNEL_TYPE;

struct perf_event {
    struct perf_event_attr attr;
    struct hw_perf_event hw;
    __u64 id;
} KERNEL_TYPE;

/* What the program's context really points to. */
struct bpf_perf_event_data_kern {
    struct perf_event *event;
} KERNEL_TYPE;
