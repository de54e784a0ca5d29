/*
 * A thread's wait for a CPU, and how much of it was spent throttled by a cgroup's quota.
 *
 * That part is read off the clocks that the scheduler keeps for each cgroup and CPU. So it also counts a
 * throttle that starts in mid-wait, and leaves out the time between a throttle's end and getting the CPU.
 */
#pragma once

#include "bpf/lib/targets.h"

struct queue_wait {
    __u64 since;            /* 0 while it sleeps; left as it was while it runs */
    __u64 cfs_rq;           /* the queue that it began on; 0 if no quota can hold it up */
    __u64 throttled_before; /* how long that queue had been throttled by then */
};

#define HAS_CPU_QUOTAS bpf_core_field_exists(struct cfs_rq, throttle_count)
#define HAS_THROTTLE_CLOCK bpf_core_field_exists(struct cfs_rq, throttled_clock_self)
#define THROTTLES_EACH_TASK bpf_core_field_exists(struct task_struct, throttled)

static __always_inline __u64 ended_throttles(const struct cfs_rq *cfs_rq)
{
    return HAS_THROTTLE_CLOCK ? cfs_rq->throttled_clock_self_time : cfs_rq->throttled_clock_pelt_time;
}

static __always_inline __u64 present_throttle(const struct cfs_rq *cfs_rq)
{
    if (!cfs_rq->throttle_count)
        return 0;
    if (HAS_THROTTLE_CLOCK)
        return cfs_rq->throttled_clock_self ? cfs_rq->rq->clock - cfs_rq->throttled_clock_self : 0;
    return cfs_rq->rq->clock_pelt - cfs_rq->rq->lost_idle_time - cfs_rq->throttled_clock_pelt;
}

/* Call it under the run queue's lock if you can, as the scheduler's tracepoints are: its clock is fresh then.
 */
static __always_inline void begin_queue_wait(struct queue_wait *wait, const struct task_struct *task,
                                             __u64 now)
{
    wait->since = now;
    wait->cfs_rq = 0;
    if (!HAS_CPU_QUOTAS || (THROTTLES_EACH_TASK ? !task->throttled : task->prio < MAX_RT_PRIO))
        return;

    const struct cfs_rq *cfs_rq = task->se.cfs_rq;
    wait->cfs_rq = (__u64)cfs_rq;
    wait->throttled_before = ended_throttles(cfs_rq) + present_throttle(cfs_rq);
}

/* For sched_switch, whose own `prev_state` may say "asleep" of a task that a pending signal kept runnable. */
static __always_inline bool stays_runnable(const struct task_struct *task, bool is_preempted)
{
    return is_preempted || !task->__state;
}

static __always_inline void queue_at_switch_out(struct queue_wait *wait, const struct task_struct *task,
                                                bool is_preempted, __u64 now)
{
    if (stays_runnable(task, is_preempted))
        begin_queue_wait(wait, task, now);
    else
        wait->since = 0;
}

static __always_inline __u64 switches_of(const struct task_struct *task)
{
    return *(const volatile __u64 *)&task->nvcsw + *(const volatile __u64 *)&task->nivcsw;
}

/* The member is 0 or 1, in an int or a byte, by the kernel. libbpf refuses a load that it would have to
 * resize. */
static __always_inline bool is_on_cpu(const struct task_struct *task)
{
    __u64 offset = bpf_core_field_offset(task->on_cpu);

    OPAQUE(offset);
    return ((const volatile __u8 *)task)[offset];
}

/* For sched_wakeup and sched_wakeup_new. A thread that was about to sleep is woken too: it may still be on
 * its CPU, or have been preempted and be waiting already. */
static __always_inline void queue_at_wakeup(struct queue_wait *wait, const struct task_struct *task,
                                            __u64 now)
{
    if (!wait->since && !is_on_cpu(task))
        begin_queue_wait(wait, task, now);
}

static __always_inline bool is_throttled(const struct task_struct *task)
{
    if (!HAS_CPU_QUOTAS)
        return false;
    return THROTTLES_EACH_TASK ? task->throttled
                               : task->prio >= MAX_RT_PRIO && task->se.cfs_rq->throttle_count > 0;
}

/* Returns how much of the wait up to `now` was throttled. All of it, if the thread is still held. */
static __always_inline __u64 throttled_part(const struct queue_wait *wait, const struct task_struct *task,
                                            __u64 now)
{
    if (!HAS_CPU_QUOTAS || !wait->since || !wait->cfs_rq || now <= wait->since)
        return 0;

    const struct cfs_rq *cfs_rq = task->se.cfs_rq, *first = (const struct cfs_rq *)wait->cfs_rq;
    __u64 total;

    if (is_throttled(task))
        return now - wait->since;
    if (cfs_rq == first)
        total = ended_throttles(cfs_rq);
    else if (BPF_CORE_READ(first, tg) != cfs_rq->tg) /* it changed cgroups, and the first may be gone */
        return 0;
    else if (HAS_THROTTLE_CLOCK)
        total = BPF_CORE_READ(first, throttled_clock_self_time);
    else
        total = BPF_CORE_READ(first, throttled_clock_pelt_time);

    const __u64 part = total > wait->throttled_before ? total - wait->throttled_before : 0;
    return part < now - wait->since ? part : now - wait->since;
}
