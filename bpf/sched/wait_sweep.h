/*
 * Visits the threads that are off their CPUs and so cause no sched_switch: before tracing starts, at each
 * report, and after it ends. They are not stopped; a stack is dropped if its thread ran while it was being
 * read.
 */
#pragma once

#include "bpf/sched/wait_sampling.h"

static __always_inline void note_wait(struct stack_source source, struct task_struct *task)
{
    const __u32 task_state = task->__state;
    const __u64 switches = switches_of(task);

    if (is_on_cpu(task) || task_state & TASK_DEAD || !classify(task_state))
        return;

    struct thread *thread = thread_of(task);
    if (!thread || thread->is_watched)
        return;

    void *workspace = wait_settings.at_switch_out ? begin_record(source, task) : NULL;
    if (workspace && switches != switches_of(task)) {
        workspace_release(workspace);
        return;
    }
    thread->switches = switches;
    thread->state = classify(task_state);
    if (wait_settings.at_switch_out) {
        thread->has_saved = true;
        thread->ref = count_stacks(source, workspace, task,
                                   &(struct weighed_event){.state = thread->state, .wants_ref = true});
    }

    const __u64 now = bpf_ktime_get_ns();
    if (wait_settings.by_kind)
        queue_at_switch_out(&thread->queue, task, false, now);
    thread->since = thread->began = now;
    /* It may have resumed meanwhile, and found no wait to end. */
    if (is_on_cpu(task))
        __sync_val_compare_and_swap(&thread->since, now, 0);
    else
        thread->is_watched = true;
}

static __always_inline void count_wait_so_far(struct stack_source source, struct task_struct *task)
{
    struct thread *thread = known_thread(task);
    if (!thread)
        return;

    const bool is_over = window.end != NEVER;
    const __u64 switches = switches_of(task);
    const __u64 since = thread->since, now = bpf_ktime_get_ns();

    /* Once the task is off its CPU, on_switch() has run for all its switches, so any difference was
     * missed. */
    if (is_over && !is_on_cpu(task) && switches > *(volatile __u64 *)&thread->switches)
        count_missed_waits(thread, switches);
    /* A stack under a former thread name would replace the one that user space saved for the pending time. */
    if (is_over || (since && thread->has_new_labels))
        flush_pending(thread);
    if (!since || !is_same_wait(thread, task) || is_on_cpu(task) ||
        (!is_over && length_so_far(thread, now) < wait_settings.filter.shortest))
        return;

    void *workspace = begin_record(source, task);
    struct finished_wait due = {.event.state = thread->state, .since = since};

    if (__sync_val_compare_and_swap(&thread->since, since, now) == since)
        due.event.weight = weigh(thread, since, now, is_over);
    if (wait_settings.by_kind)
        weigh_queueing(thread, task, &due.event.weight, now);
    if (due.event.weight.value)
        count_wait(source, workspace, task, thread, &due);
    else if (workspace)
        workspace_release(workspace);
}

/* Writes a byte for each target, so that user space can stop after any of them to empty the buffer. */
SEC("iter.s/task")
int sweep(struct bpf_iter__task *context)
{
    const struct stack_source source = {.context = context, .of_other_task = true, .may_sleep = true};
    struct task_struct *task = context->task;

    if (!task || !is_target(task))
        return 0;
    if (window.start == NEVER)
        note_wait(source, task);
    else
        count_wait_so_far(source, task);
    bpf_seq_write(context->meta->seq, &(char){0}, 1);
    return 0;
}
