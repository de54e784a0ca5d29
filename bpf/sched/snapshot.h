/*
 * Takes one stack of each thread, and stops none. An iterator reads those that are off their CPUs, and a
 * timer interrupts the others. User space runs the iterator again until no thread is left.
 */
#pragma once

#include "bpf/sched/waits.h"

/* For each thread that the first pass found: whether its stack has been taken. */
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, __u64);
} taken SEC(".maps");

volatile bool is_first_pass;
__u64 threads_left; /* after this pass */

static __always_inline bool claim(__u64 *is_taken)
{
    return !__sync_lock_test_and_set(is_taken, 1);
}

SEC("perf_event")
int snapshot_running(void *context)
{
    const struct stack_source source = {.context = context};
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 *is_taken = bpf_task_storage_get(&taken, task, NULL, 0);

    if (is_taken && claim(is_taken))
        count_stacks(source, begin_record(source, task), task,
                     &(struct weighed_event){.weight = ONE_EVENT, .must_be_sent = true});
    return 0;
}

/* False if the thread ran meanwhile. */
static __always_inline bool take_waiting(struct stack_source source, struct task_struct *task,
                                         __u64 *is_taken)
{
    const __u64 switches = switches_of(task);

    if (is_on_cpu(task))
        return false;

    const struct weighed_event event = {
        .weight = {.value = 1, .events = 1, .throttled = !task->__state && is_throttled(task)},
        .state = classify(task->__state),
    };
    void *workspace = begin_record(source, task);

    if (!workspace)
        return false;
    if (is_on_cpu(task) || switches != switches_of(task) || !claim(is_taken)) {
        workspace_release(workspace);
        return false;
    }
    count_stacks(source, workspace, task, &event);
    return true;
}

/* Writes a byte for each target, as sweep() does. */
SEC("iter.s/task")
int snapshot_waiting(struct bpf_iter__task *context)
{
    const struct stack_source source = {.context = context, .of_other_task = true, .may_sleep = true};
    struct task_struct *task = context->task;

    if (!task || !is_target(task) || task->__state & TASK_DEAD)
        return 0;

    __u64 *is_taken =
        bpf_task_storage_get(&taken, task, NULL, is_first_pass ? BPF_LOCAL_STORAGE_GET_F_CREATE : 0);
    if (!is_taken && is_first_pass)
        count_own(WAITS_WITHOUT_STORAGE, 1);
    if (is_taken && !*is_taken && !take_waiting(source, task, is_taken))
        threads_left++;
    bpf_seq_write(context->meta->seq, &(char){0}, 1);
    return 0;
}
