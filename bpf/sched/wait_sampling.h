/*
 * Bounds the cost of a thread that switches very often, and keeps its total exact.
 *
 * Its short waits are laid end to end, and marks are put along them at random. The wait in which a mark falls
 * has its stack taken, and gets the time since the mark before. So a stack's expected share is its true
 * share, whatever rhythm the thread has; evenly spaced marks would lock onto periodic work.
 */
#pragma once

#include "bpf/sched/waits.h"

#define PERIOD 100000000ULL /* nanoseconds */
#define BUSY_WAITS 100      /* in one period */
#define LONG_WAIT \
    500000ULL /* always gets a stack; also the least gap between marks, so a short wait holds one at most */
#define MARK_SPREAD (2 * LONG_WAIT)

static __always_inline bool is_busy(struct thread *thread, __u64 now)
{
    const __u64 elapsed = now - thread->period_start;

    if (elapsed > PERIOD) {
        thread->was_busy = thread->period_waits > BUSY_WAITS && elapsed < 2 * PERIOD;
        thread->period_start = now;
        thread->period_waits = 0;
    }
    return ++thread->period_waits > BUSY_WAITS || thread->was_busy;
}

static __always_inline struct pending_time *pending_for(struct thread *thread, enum wait_state state)
{
    __u64 index = state - 1;

    OPAQUE(index);
    return index < WAIT_STATE_COUNT - 1 ? &thread->pending[index] : NULL;
}

/* Short waits carry no stack. Adds their time to the last stack that this thread sent in the same state. */
__noinline int flush_pending(struct thread *thread)
{
    for (enum wait_state state = WAIT_SLEEPING; thread && state < WAIT_STATE_COUNT; state++) {
        struct pending_time *pending = &thread->pending[state - 1];
        const __u64 ref = __sync_lock_test_and_set(&pending->ref, NO_REF);

        if (!ref)
            continue;
        count_own(TIME_SAMPLED, pending->weight.value);
        add_later(thread, ref, state, &pending->weight);
        pending->weight = (struct weight){0};
    }
    return 0;
}

/* At switch-out, which is the last moment to read a thread's memory before its wait is measured. */
static __always_inline void watch_labels(struct thread *thread, struct task_struct *task)
{
    if (!HAS_LABELS || wait_settings.exact || wait_settings.at_switch_out)
        return;

    struct process_info *info = settings.trailer.application_labels ? process_info_of(task_pid(task)) : NULL;
    void *workspace = info ? workspace_claim() : NULL;
    __u64 key = settings.trailer.cgroup_labels ? task->cgroups->dfl_cgrp->kn->id : 0;

    if (info && workspace) {
        clear_trailer(trailer_in(workspace));
        add_application_labels(NULL, trailer_in(workspace), task, info);
        key = mix_trailer(key, trailer_in(workspace));
        workspace_release(workspace);
    }
    thread->has_new_labels |= key != thread->labels_key;
    thread->labels_key = key;
}

/* Replaces `weight`, the wait in which the mark has fallen, with the time up to the mark. The end of that
 * wait stays pending. */
static __always_inline void cut_at_mark(struct pending_time *pending, struct weight *weight, __u64 now)
{
    const __u64 rest = pending->weight.value - pending->mark;
    const __u64 queued = least(rest, weight->queued), throttled = least(rest - queued, weight->throttled);

    *weight = pending->weight;
    weight->value = pending->mark;
    weight->queued -= queued;
    weight->throttled -= throttled;
    pending->weight = (struct weight){.value = rest, .until = now, .queued = queued, .throttled = throttled};
}

/* Returns false if the wait has been added to the pending time. Otherwise `event` is what its stack is to
 * get. */
static __always_inline bool wants_stack(struct thread *thread, struct weighed_event *event, __u64 now)
{
    struct pending_time *pending = pending_for(thread, event->state);

    if (wait_settings.exact || !pending)
        return true;
    if (thread->has_new_labels) {
        thread->has_new_labels = false;
        flush_pending(thread);
        return true;
    }
    if (!is_busy(thread, now) || event->weight.max >= LONG_WAIT || thread->is_exiting || now >= window.end)
        return true;
    if (pending->ref) {
        weight_add(&pending->weight, &event->weight);
        if (pending->weight.value < pending->mark)
            return false;
        cut_at_mark(pending, &event->weight, now);
        count_own(TIME_SAMPLED, pending->mark);
    }
    pending->mark = LONG_WAIT + bpf_get_prandom_u32() % MARK_SPREAD;
    event->wants_ref = true;
    return true;
}

static __always_inline void move_ref(struct thread *thread, enum wait_state state, __u64 ref)
{
    struct pending_time *pending = pending_for(thread, state);

    if (pending)
        add_later(thread, __sync_lock_test_and_set(&pending->ref, ref), state, &no_weight);
}
