/*
 * Waits, and the time between them. That is measured from switch to switch, and shared out among the stacks
 * that a timer finds. So a thread's total is exact however it is sampled.
 */
#define TIMES_RUNNING true
#define READS_OTHER_TASKS true
#include "bpf/lib/thinning.h"
#include "bpf/sched/snapshot.h"
#include "bpf/sched/wait_programs.h"

#define EXCESS_SHARE 16

const volatile __u64 tick_period; /* in nanoseconds */

/* For a thread that is found on its CPU, though no switch to it was seen. */
static __always_inline struct thread *note_running(struct task_struct *task)
{
    struct thread *thread = is_target(task) ? thread_of(task) : NULL;

    if (thread && !thread->since)
        __sync_val_compare_and_swap(&thread->running_since, 0, bpf_ktime_get_ns());
    return thread;
}

/* A sample gets one period, and a little of any excess. If it got all of the credit, the time of many short
 * runs would go to whichever long run followed them. Global, so that the verifier goes through it once. */
__noinline __u64 share_for_sample(__u64 now)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread *thread = note_running(task);

    if (TARGETS_MAY_LEAVE && !thread)
        stop_watching(task);
    if (!thread)
        return 0;

    const __u64 period = tick_period * weigh_tick();
    if (!period)
        return 0;
    update_credit(thread, now);

    const __u64 credit = thread->credit;
    const __u64 share = credit > period ? period + (credit - period) / EXCESS_SHARE : credit;
    return __sync_val_compare_and_swap(&thread->credit, credit, credit - share) == credit ? share : 0;
}

SEC("perf_event")
int on_tick(void *context)
{
    const struct stack_source source = {.context = context};
    struct task_struct *task = bpf_get_current_task_btf();
    const __u64 now = bpf_ktime_get_ns(), share = share_for_sample(now);

    if (share)
        count_stacks(
            source, begin_record(source, task), task,
            &(struct weighed_event){.weight = {.value = share, .events = 1, .until = within_window(now)}});
    return 0;
}

/* Sends what is left of the credit, with no stack, and none of the application's labels of the moment. */
static __always_inline __u64 send_credit(struct stack_source source, struct task_struct *task,
                                         struct thread *thread, bool wants_ref)
{
    struct weighed_event event = {.wants_ref = wants_ref, .must_be_sent = true};
    const __u64 now = bpf_ktime_get_ns();

    if (!thread->since)
        update_credit(thread, now);
    take_credit(thread, &event.weight, thread->since ? thread->began : now);
    if (!event.weight.value && !wants_ref)
        return NO_REF;

    void *workspace = begin_empty_record(task);
    if (workspace)
        stacks_in(workspace)->is_unsampled = true;
    if (workspace && HAS_LABELS)
        add_labels(NULL, trailer_in(workspace), task, NULL);
    return count_stacks(source, workspace, task, &event);
}

/* A command becomes a target here. */
SEC("tp_btf/sched_process_exec")
int on_program_start(const __u64 *arguments)
{
    note_running((void *)arguments[0]);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_thread_ending(const __u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    struct thread *thread = is_active() ? known_thread(task) : NULL;

    if (thread) {
        thread->has_saved = true;
        thread->exit_ref =
            send_credit((struct stack_source){.context = (void *)arguments}, task, thread, true);
    }
    return 0;
}

/* Before tracing starts and at each report. Writes a byte for each target, as sweep() does. */
SEC("iter.s/task")
int sweep_credits(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;

    /* A thread that has left the targets may still have credit. */
    if (!task || !(is_target(task) || (TARGETS_MAY_LEAVE && window.start != NEVER && known_thread(task))))
        return 0;

    struct thread *thread =
        window.start == NEVER && is_on_cpu(task) ? note_running(task) : known_thread(task);
    if (thread)
        send_credit((struct stack_source){.context = context, .of_other_task = true}, task, thread, false);
    bpf_seq_write(context->meta->seq, &(char){0}, 1);
    return 0;
}
