/* Takes the current thread's kernel and user stacks, and sends them. */
#pragma once

#include "bpf/frame_chain.h"
#include "bpf/kernel_names.h"
#include "bpf/stack_copy.h"

#ifdef ONLY_FRAME_CHAINS
#define BY_FRAME_POINTER true
#else
#define BY_FRAME_POINTER settings.stack.by_frame_pointer
#endif

/* Inside exec the saved registers belong to the old program and the memory to the new. */
static __always_inline bool has_user_stack(struct task_struct *task, const struct pt_regs *saved)
{
    /* The kernel's workers for io_uring and vhost live in a process, but have never been in user space. */
    return task->mm && !(task->flags & PF_KTHREAD) && !BPF_CORE_READ_BITFIELD_PROBED(task, in_execve) &&
           saved->ip;
}

static __always_inline void take_user_stack(void *context, struct scratch_slot *slot,
                                            struct task_struct *task, bool may_sleep)
{
    const struct pt_regs *saved = (const struct pt_regs *)bpf_task_pt_regs(task);
    struct stack_record *record = &slot->record;

    if (!has_user_stack(task, saved))
        return;
    arch_read_registers(&record->user.registers, saved);
    if (BY_FRAME_POINTER) {
        record->user_kind = USER_STACK_CHAIN;
        record->user.size =
            take_frame_chain(context, (void *)slot->stack_bytes, record->header.pid, may_sleep);
    } else if (arch_is_32_bit(saved)) {
        record->user_kind = USER_STACK_32_BIT;
    } else {
        record->user_kind = USER_STACK_COPY;
        copy_user_stack(slot, task);
    }
}

/* Returns the size of the record. */
static __always_inline __u64 take_stacks(void *context, struct scratch_slot *slot, struct task_struct *task,
                                         bool may_sleep)
{
    struct stack_record *record = &slot->record;

    record->kernel_size = 0;
    record->user_kind = USER_STACK_NONE;
    record->user.top = record->user.limit = 0;
    record->user.size = record->user.span_count = 0;
    if (settings.stack.kernel)
        record->kernel_size = (__s32)bpf_get_stack(context, record->kernel, sizeof(record->kernel), 0);
    if (settings.stack.user)
        take_user_stack(context, slot, task, may_sleep);

    __u64 size = record->user.size;
    OPAQUE(size);
    return sizeof(*record) + (size <= COPY_CAPACITY ? size : 0);
}

/* Counts one event of the current task, and sends its stacks or counts their loss. */
static __always_inline void send_stacks(void *context, struct task_struct *task, bool may_sleep)
{
    struct scratch_slot *slot = slot_claim();

    count(COUNTER_SEEN, 1);
    if (!slot) {
        count(COUNTER_NO_SLOT, 1);
        return;
    }
    describe_event(&slot->record.header, task);
    if (!send(&slot->record, take_stacks(context, slot, task, may_sleep)))
        count(COUNTER_BUFFER_FULL, 1);
    slot_release(slot);
}
