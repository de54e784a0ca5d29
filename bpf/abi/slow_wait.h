/* What runqslower's programs and its user space say to each other. Times are CLOCK_MONOTONIC. */
#pragma once

#include "bpf/abi/records.h"

struct slow_wait_settings {
    __u64 shortest;         /* the least wait that is sent, in nanoseconds */
    __u32 step_bits;        /* see `struct cpu_history` */
    bool sends_on_resuming; /* and not at the switch, since the thread's memory is read */
    char name_prefix[NAME_SIZE];
};

enum slow_wait_counter {
    SLOW_WAITS_WITHOUT_STORAGE,
    SLOW_WAITS_WITHOUT_SWITCH,
    SLOW_WAITS_WITHOUT_RESUME,
};

enum {
    CPU_HISTORY_TURNS = 64,
};

/* In place of a pid. */
#define CPU_WAS_IDLE 0xffffffffU
#define CPU_WAS_UNSEEN 0xfffffffeU

struct cpu_turn {
    __u64 until;
    __u32 pid; /* both 0 for a task outside our pid namespace */
    __u32 tid;
    char name[NAME_SIZE];
};

/*
 * Who has had a CPU. A turn is noted only if it crosses a multiple of 2^step_bits nanoseconds, and stands for
 * all the time since the one before. So a storm of switches is sampled, and does not flush the ring.
 */
struct cpu_history {
    __u64 newest; /* modulo CPU_HISTORY_TURNS */
    struct cpu_turn turns[CPU_HISTORY_TURNS];
};

/* A stretch of a wait that was spent in one CPU's queue. */
struct queue_stay {
    __u64 from;
    __u64 until;
    __u64 cpu;
};

struct slow_wait {
    __u64 length;
    __u64 throttled;
    struct cpu_turn previous; /* the task that was switched from, when the wait ended */
    struct queue_stay stay;   /* the longest, of those that were not throttled */
};

struct slow_wait_section {
    struct section_header section;
    struct slow_wait wait;
    struct cpu_history history; /* of the stay's CPU */
};
