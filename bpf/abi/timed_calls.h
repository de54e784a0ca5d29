/* What the programs that time calls and their user space say to each other. Times are CLOCK_MONOTONIC. */
#pragma once

#include "bpf/abi/histogram.h"
#include "bpf/abi/probe_records.h"

enum {
    CALL_ARGUMENTS = 6,
};

/* These follow `enum probe_counter`. */
enum call_counter {
    CALLS_UNFINISHED = EVENTS_WITH_FAULTS + 1,
    PIECES_LOST,
};

/* A histogram holds nanoseconds times this fraction, so that its unit is a power of two. */
struct latency_scale {
    __u32 multiplier;
    __u32 divisor;
};

static inline __u64 latency_scaled(__u64 nanoseconds, const volatile struct latency_scale *scale)
{
    return nanoseconds * scale->multiplier / scale->divisor;
}

struct latency_settings {
    struct latency_scale scale;
    bool by_function;
    bool sends_calls; /* since user space has the labels to split or filter them by */
};

struct slow_call_settings {
    __u64 shortest;
    __u32 argument_count;
    __u32 registers[CALL_ARGUMENTS]; /* that hold those */
    __u32 go_registers[CALL_ARGUMENTS];
    bool looks_inside;
    bool has_goroutines;
    bool weighs_by_time;
};

enum call_record_kind {
    CALL_ENDED,
    /* The pieces of a call that is under way. Their weight has no value. */
    CALL_SAMPLED,
    CALL_BLOCKED,
    CALL_PREEMPTED,
    CALL_RESUMED,
};

/* The tool section. */
struct call_section {
    struct section_header section;
    enum call_record_kind kind;
    __u32 pair;
    __u64 goroutine; /* or 0 */
    __u64 start;
    __u64 end;
    __u64 result;
    __u64 arguments[CALL_ARGUMENTS];
};
