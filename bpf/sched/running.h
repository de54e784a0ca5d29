/* With TIMES_RUNNING, the time between a thread's waits is measured too, and adds up as its credit. */
#pragma once

#include "bpf/sched/waits.h"

static __always_inline void add_credit(struct thread *thread, __u64 since, __u64 now)
{
    if (since && now > since)
        __sync_fetch_and_add(&thread->credit, within_window(now) - within_window(since));
}

/* The hook on resuming also fires when the scheduler has let a thread run on. That run goes on, unless its
 * end was missed. */
static __always_inline void begin_run(struct thread *thread, const struct task_struct *task, __u64 now)
{
    if (!thread->running_since || thread->since || (thread->is_watched && !is_same_wait(thread, task)))
        thread->running_since = now;
}

static __always_inline void end_run(struct thread *thread, __u64 now)
{
    add_credit(thread, __sync_lock_test_and_set(&thread->running_since, 0), now);
}

/* Brings the credit of a running thread up to date. Any CPU may. */
static __always_inline void update_credit(struct thread *thread, __u64 now)
{
    const __u64 since = thread->running_since;

    if (since && __sync_val_compare_and_swap(&thread->running_since, since, now) == since)
        add_credit(thread, since, now);
}

/* Takes all of the credit, as time that no sample has hit. */
static __always_inline void take_credit(struct thread *thread, struct weight *weight, __u64 until)
{
    *weight =
        (struct weight){.value = __sync_lock_test_and_set(&thread->credit, 0), .until = within_window(until)};
    count_own(TIME_UNSAMPLED, weight->value);
}

/* At a thread's last switch. Not inlined, since the record is large for Linux 6.1's stack. */
static __noinline void end_last_run(struct thread *thread)
{
    struct event_record record = {.type = RECORD_MORE_WEIGHT, .owner = thread->task};
    const __u64 now = bpf_ktime_get_ns();

    end_run(thread, now);
    take_credit(thread, &record.weight, now);
    add_by_ref(thread->exit_ref, &record);
}
