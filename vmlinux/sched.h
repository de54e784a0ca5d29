/* The scheduler's queues, and what they record of a cgroup's CPU quota. */
#pragma once

#include "vmlinux/core.h"

/* task_struct.prio is below this in the real-time and deadline classes. */
#define MAX_RT_PRIO 100

struct rq {
    struct task_struct *curr;
    __u64 clock;
    __u64 clock_pelt;
    unsigned long lost_idle_time;
} KERNEL_TYPE;

/* One cgroup's queue on one CPU. The members about throttling need CONFIG_CFS_BANDWIDTH. */
struct cfs_rq {
    struct rq *rq;
    struct task_group *tg;
    int throttle_count;              /* how many quotas, its own and its ancestors', are used up */
    __u64 throttled_clock_pelt;      /* when the latest throttle began, by clock_pelt - lost_idle_time */
    __u64 throttled_clock_pelt_time; /* the sum of those that have ended */
    __u64 throttled_clock_self;      /* since Linux 6.6: the same by `clock`, and 0 once it has ended */
    __u64 throttled_clock_self_time;
} KERNEL_TYPE;

struct sched_entity {
    struct cfs_rq *cfs_rq;
} KERNEL_TYPE;
