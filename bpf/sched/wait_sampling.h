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
    500000ULL /* is always taken; and no two marks are closer, so a short wait holds one at most */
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

static __always_inline struct balance *balance_for(struct thread *thread, enum wait_state state)
{
    __u64 index = state - 1;

    OPAQUE(index);
    return index < WAIT_STATE_COUNT - 1 ? &thread->balances[index] : NULL;
}

/* Gives what is left on each balance to the last stack that it paid. */
__noinline int settle_balances(struct thread *thread)
{
    for (enum wait_state state = WAIT_SLEEPING; thread && state < WAIT_STATE_COUNT; state++) {
        struct balance *balance = &thread->balances[state - 1];
        const __u64 anchor = __sync_lock_test_and_set(&balance->anchor, NO_ANCHOR);

        if (!anchor)
            continue;
        count(COUNTER_SAMPLED, balance->owed.value);
        charge_later(thread, anchor, state, &balance->owed);
        balance->owed = (struct weight){0};
    }
    return 0;
}

/* At switch-out, which is the last moment to read a thread's memory before its wait is weighed. */
static __always_inline void watch_labels(struct thread *thread, struct task_struct *task)
{
    if (!HAS_LABELS || wait_settings.exact || wait_settings.at_switch_out)
        return;

    struct process_layout *layout = settings.annex.application ? layout_of(task_pid(task)) : NULL;
    void *workspace = layout ? workspace_claim() : NULL;
    __u64 key = settings.annex.cgroup ? task->cgroups->dfl_cgrp->kn->id : 0;

    if (layout && workspace) {
        clear_annex(annex_in(workspace));
        add_application_labels(NULL, annex_in(workspace), task, layout);
        key = mix_annex(key, annex_in(workspace));
        workspace_release(workspace);
    }
    thread->has_new_labels |= key != thread->labels_key;
    thread->labels_key = key;
}

/* Returns false if the wait has gone onto a balance. Otherwise `charge` is what its stack is to get. */
static __always_inline bool wants_stack(struct thread *thread, struct charge *charge, __u64 now)
{
    struct balance *balance = balance_for(thread, charge->state);

    if (wait_settings.exact || !balance)
        return true;
    if (thread->has_new_labels) {
        thread->has_new_labels = false;
        settle_balances(thread);
        return true;
    }
    if (!is_busy(thread, now) || charge->weight.most >= LONG_WAIT || thread->is_exiting || now >= window.end)
        return true;
    if (balance->anchor) {
        weight_add(&balance->owed, &charge->weight);
        if (balance->owed.value < balance->mark)
            return false;
        charge->weight = balance->owed;
        charge->weight.value = balance->mark;
        balance->owed = (struct weight){.value = balance->owed.value - balance->mark};
        count(COUNTER_SAMPLED, balance->mark);
    }
    balance->mark = LONG_WAIT + bpf_get_prandom_u32() % MARK_SPREAD;
    charge->wants_anchor = true;
    return true;
}

static __always_inline void move_anchor(struct thread *thread, enum wait_state state, __u64 anchor)
{
    struct balance *balance = balance_for(thread, state);

    if (balance)
        charge_later(thread, __sync_lock_test_and_set(&balance->anchor, anchor), state, &(struct weight){0});
}
