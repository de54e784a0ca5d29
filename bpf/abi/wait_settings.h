/* What user space tells the programs that time waits. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define ANY_TASK_STATE (~0U)

/* The counters of its sample type. */
enum wait_counter {
    WAITS_WITHOUT_STORAGE,
    WAITS_WITHOUT_SWITCH,
    TIME_WITHOUT_RESUME,
    TIME_SAMPLED,
    TIME_UNSAMPLED, /* only where running is timed too */
};

struct wait_filter {
    __u64 shortest; /* in nanoseconds, and inclusive */
    __u64 longest;
    __u32 task_states; /* a mask of the kernel's; 0 for preempted; or ANY_TASK_STATE */
    __u32 wait_states; /* a bit for each enum wait_state */
};

struct wait_settings {
    struct wait_filter filter;
    bool exact;
    bool by_kind;       /* the part of each wait that was for a CPU is measured */
    bool at_switch_out; /* nothing can hook a thread's resuming, so stacks are taken before the length is
                           known */
};

/* Only time between these two counts. Each is far in the future until it has come. */
struct wait_window {
    __u64 start;
    __u64 end;
};
