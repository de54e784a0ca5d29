/*
 * Any tracer's uprobe makes a thread run in the kernel's [uprobes] (XOL) page: through a copy of the probed
 * instruction, or through the trampoline of a return probe. This gives it the registers that it would have
 * had without the probe.
 */
#pragma once

#include "bpf/abi/arch.h"

/* Only for a task whose `utask` is set. */
static __always_inline void leave_uprobe_page(struct registers *registers, const struct task_struct *task)
{
    const struct uprobe_task *probing = task->utask;
    __u64 *pc = &registers->value[REGISTER_PC], *sp = &registers->value[REGISTER_SP];

    if (*pc - probing->xol_vaddr <= ARCH_LONGEST_INSTRUCTION && probing->xol_vaddr) {
        *pc += probing->vaddr - probing->xol_vaddr;
        return;
    }

    const struct xol_area *page = task->mm->uprobes_state.xol_area;
    const struct return_instance *pending = probing->return_instances;
    if (!page || !pending)
        return;

    const __u64 offset = *pc - page->vaddr;
    if (offset > ARCH_TRAMPOLINE_END)
        return;

    /* The return is still pending if SP is where the return left it, less what the trampoline has pushed. */
    const __u64 pushed = pending->stack + ARCH_POPPED_BY_RETURN - *sp;
    if (!pushed || pushed == arch_pushed_by_trampoline(offset)) {
        *pc = pending->orig_ret_vaddr;
        *sp += pushed;
    }
}
