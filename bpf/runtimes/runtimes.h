/* The three places where generic BPF code calls on the runtimes. `other` is as for read_user(). */
#pragma once

#include "bpf/runtimes/go_labels.h"
#include "bpf/runtimes/python.h"

/* Known when the program is loaded, so that a walker which the run cannot need is neither verified nor kept.
 * That goes by the options, not by what the targets have mapped: any process may load an interpreter later,
 * and a walker cannot be added then, since Linux 6.1 has neither tail calls nor extensions that may sleep. */
#define USES(runtime) (settings.trailer.runtimes >> (runtime) & 1)

/* May correct the top of the `current` stack. Returns a second one to copy, if the callers go on there. */
static __always_inline struct stack_region plan_runtime_stacks(struct task_struct *other,
                                                               struct stack_copy *copy,
                                                               const struct task_struct *task,
                                                               struct stack_region *current)
{
    /* Every Go thread has an alternate stack, and few others do. */
    if (USES(RUNTIME_GO) && task->sas_ss_size)
        return plan_go_stacks(other, copy, task, current);
    return (struct stack_region){0};
}

/* Adds a section for each runtime that keeps frames of its own. */
static __always_inline void add_runtime_frames(struct task_struct *other, struct trailer *trailer,
                                               const struct task_struct *task, struct process_info *info,
                                               const struct event_header *event)
{
    if (USES(RUNTIME_PYTHON) && info->runtimes.python.minor) {
        section_begin(trailer);
        add_python_frames(other, trailer, info, event, arch_thread_pointer(task));
        section_end(trailer, RUNTIME_TAG(RUNTIME_PYTHON));
    }
}

/* Adds to the section of labels. */
static __always_inline void add_runtime_labels(struct task_struct *other, struct trailer *trailer,
                                               struct task_struct *task, const struct process_info *info)
{
    if (USES(RUNTIME_GO) && info->runtimes.go.labels_offset)
        add_go_labels(other, trailer, task, info);
}
