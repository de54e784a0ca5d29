/* On each tick of a per-CPU event, sends the stacks of the thread that was running. */
#pragma once

#include "bpf/stacks.h"

SEC("perf_event")
int on_sample(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct stack_source source = {.context = context};

    if (!is_target(task))
        return 0;
    count(COUNTER_SEEN, 1);

    void *workspace = begin_record(source, task);
    if (!workspace) {
        count(COUNTER_NO_SLOT, 1);
        return 0;
    }

    struct scratch_slot *slot = slot_in(workspace);
    slot->record.charge.weight = ONE_EVENT;
    send_with_annex(workspace, &slot->record, seal_stacks(source, slot), 1);
    workspace_release(workspace);
    return 0;
}
