/* The four places where generic BPF code calls on the runtimes. `other` is as for read_user(). */
#pragma once

#include "bpf/lib/targets.h"
#include "bpf/runtimes/go_labels.h"
#include "bpf/runtimes/php.h"
#include "bpf/runtimes/python.h"
#include "bpf/runtimes/ruby.h"
#include "bpf/runtimes/v8.h"

/* Known when the program is loaded, so that a walker which the run cannot need is neither verified nor kept.
 * That goes by the options, not by what the targets have mapped: any process may load an interpreter later,
 * and Linux 6.1 has neither tail calls nor extensions that may sleep. Only profile.bpf.c puts walkers off. */
#define USES(runtime) (settings.trailer.runtimes >> (runtime) & 1)

/* Ruby is read on x86-64 alone. */
#define USES_RUBY (!ARCH_HAS_LINK_REGISTER && USES(RUNTIME_RUBY))

/* May correct the top of the `current` stack. Returns a second one to copy, if the callers go on there. */
static __always_inline struct stack_region
plan_runtime_stacks(struct task_struct *other, const struct trailer *trailer, struct stack_copy *copy,
                    const struct task_struct *task, struct stack_region *current)
{
    if (USES_RUBY && reaches_ruby_vm_stack(&trailer->runtimes.ruby, current->sp))
        return plan_ruby_stacks(&trailer->runtimes.ruby, current);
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
    if (USES(RUNTIME_PHP) && settings.stack.user && info->runtimes.php.current_frame) {
        section_begin(trailer);
        add_php_frames(other, trailer, &info->runtimes.php,
                       settings.trailer.lines ? arch_php_opline((const struct pt_regs *)bpf_task_pt_regs(
                                                    (struct task_struct *)task))
                                              : 0);
        section_end(trailer, RUNTIME_TAG(RUNTIME_PHP));
    }
    if (USES(RUNTIME_PYTHON) && settings.stack.user && info->runtimes.python.minor) {
        section_begin(trailer);
        add_python_frames(other, trailer, info, event, arch_thread_pointer(task));
        section_end(trailer, RUNTIME_TAG(RUNTIME_PYTHON));
    }
    if (USES_RUBY && settings.stack.user && info->runtimes.ruby.context.model && task->mm)
        add_ruby_section(other, trailer, &info->runtimes.ruby, task);
}

/* Adds a section for each runtime that needs more than a copy of the stack has, as of the same instant. That
 * is only for a stack that is sent, since BPF counts none that a runtime has stepped through. */
static __always_inline void add_runtime_objects(struct task_struct *other, struct trailer *trailer,
                                                const struct stack_section *stacks, __u32 pid)
{
    const struct process_info *info = USES(RUNTIME_V8) ? process_info_of(pid) : NULL;

    if (info && info->runtimes.v8.build) {
        section_begin(trailer);
        add_v8_closures(other, trailer, stacks, info);
        section_end(trailer, RUNTIME_TAG(RUNTIME_V8));
    }
}

/* Adds to the section of labels. */
static __always_inline void add_runtime_labels(struct task_struct *other, struct trailer *trailer,
                                               struct task_struct *task, struct process_info *info)
{
    if (USES(RUNTIME_GO) && info->runtimes.go.labels_offset)
        add_go_labels(other, trailer, task, info);
    if (USES(RUNTIME_PYTHON) && settings.trailer.thread_names && info->runtimes.python.minor)
        add_python_thread_name(
            &(struct python_walk){other, trailer, &info->runtimes.python, arch_thread_pointer(task)},
            &info->cache.python, task->pid == task->tgid ? 0 : task_own_tid(task));
    if (USES_RUBY && settings.trailer.thread_names && info->runtimes.ruby.context.model)
        add_ruby_thread_name(other, trailer, &info->runtimes.ruby, arch_thread_pointer(task));
}
