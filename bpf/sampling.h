/* On each tick of a per-CPU event, sends the stacks of the thread that was running. */
#pragma once

#include "bpf/stacks.h"

SEC("perf_event")
int on_sample(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();

    if (is_target(task))
        send_stacks((struct stack_source){.context = context}, task);
    return 0;
}
