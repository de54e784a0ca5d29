/* Why a thread had to wait for a CPU: its cgroup's quota, or the tasks that had the CPU meanwhile. */
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "bpf/abi/slow_wait.h"

enum cause_kind {
    CAUSE_THROTTLED,
    CAUSE_TASK,
    CAUSE_IDLE,    /* the CPU was slow to wake, or to take the thread */
    CAUSE_UNKNOWN, /* its history has a gap */
    CAUSE_OTHERS,  /* in totals: the tasks that have no entry of their own */
};

struct wait_cause {
    enum cause_kind kind;
    uint32_t pid; /* these three of a task; else zeros */
    uint32_t tid;
    char name[NAME_SIZE + 1];
    uint64_t time; /* in nanoseconds */
};

/* Those of one wait, the largest first. Their times add up to its length. */
struct wait_causes {
    struct wait_cause items[CPU_HISTORY_TURNS + 2];
    size_t count;
};

void wait_causes_find(const struct slow_wait *wait, const struct cpu_history *history,
                      struct wait_causes *causes);

/* Returns "throttled", "task", "idle", "unknown" or "others". */
const char *cause_kind_name(enum cause_kind kind);

/* The time of each cause over many waits, with a process's threads of one name together. All zeros is empty.
 */
struct cause_totals {
    struct map by_key;
};

NAMED_VECTOR(cause_list, struct wait_cause);

void cause_totals_deinit(struct cause_totals *totals);
MUST_USE bool cause_totals_add(struct cause_totals *totals, const struct wait_causes *causes);

/* Lists the `most` largest, and then the rest as one. Their `tid` is 0. */
MUST_USE bool cause_totals_list(const struct cause_totals *totals, size_t most, struct cause_list *list);
