/* Takes a thread's kernel and user stacks, and sends them. */
#pragma once

#include "bpf/abi/probe_records.h"
#include "bpf/lib/chain_gaps.h"
#include "bpf/lib/frame_chain.h"
#include "bpf/lib/kernel_names.h"
#include "bpf/lib/labels.h"
#include "bpf/lib/mapping_hook.h"
#include "bpf/lib/outer_pages.h"
#include "bpf/lib/pending_returns.h"
#include "bpf/lib/uprobe_page.h"

#define HAS_LABELS (settings.trailer.application_labels || settings.trailer.cgroup_labels)
#define HAS_TRAILER needs_trailer(&settings.trailer)

#ifdef ONLY_FRAME_CHAINS
#define BY_FRAME_POINTER true
#else
#define BY_FRAME_POINTER settings.stack.by_frame_pointer
#endif

/* Inside exec the saved registers belong to the old program and the memory to the new. */
static __always_inline bool has_user_stack(struct task_struct *task, const struct pt_regs *saved)
{
    /* Whoever joins an exiting thread may free its stack, or give it to another, before it is gone. */
    if (task->flags & PF_EXITING && task->pid != task->tgid)
        return false;
    /* The kernel's workers for io_uring and vhost live in a process, but have never been in user space. */
    return task->mm && !(task->flags & PF_KTHREAD) && !BPF_CORE_READ_BITFIELD_PROBED(task, in_execve) &&
           arch_program_counter(saved);
}

/* The context that a BPF program runs in. All flags but `at_entry` are compile-time constants. */
struct stack_source {
    void *context;
    bool of_other_task; /* which is off its CPU; the kernel walks no frame pointers for it */
    bool in_uprobe;
    bool in_kprobe;
    bool in_tracepoint;
    bool in_trampoline; /* of an fentry or fexit */
    bool may_sleep;
    bool is_plain; /* it takes no frame-pointer chains and no labels of applications, whatever the settings */
    bool is_native;                /* nor does it walk any runtime's frames */
    bool at_entry;                 /* of a function */
    const struct probe_move *move; /* of a uprobe, or NULL */
};

/* Gives the registers the values that they had at the function's entry. */
static __always_inline void undo_probe_move(struct registers *registers, const struct probe_move *move)
{
    registers->value[REGISTER_PC] -= move->skipped;
    registers->value[REGISTER_SP] += move->lowered;
}

static __always_inline bool takes_chains(struct stack_source source)
{
    return !source.is_plain && !source.of_other_task && BY_FRAME_POINTER;
}

static __always_inline void take_chain(struct stack_source source, struct stack_section *stacks,
                                       const struct task_struct *task, bool is_32_bit)
{
    struct frame_chain *chain = (struct frame_chain *)stacks->stack_bytes;
    __u64 caller = 0;

    take_chain_addresses(source.context, chain);
    chain->addresses[0] = stacks->user.registers.value[REGISTER_PC];
    repair_frame_chain(stacks, task);
    chain->has_gap = false;
    if (!is_32_bit)
        find_chain_gaps(chain, &stacks->user.registers, task);
#ifdef ONLY_FRAME_CHAINS
    hide_data_in_chain(chain, task);
#endif
    chain->is_at_entry = source.in_uprobe && source.at_entry;
    if (chain->is_at_entry)
        arch_read_caller(&caller, &stacks->user.registers);
    /* Newer kernels add it themselves, if the function starts by pushing the frame pointer. */
    if (!ARCH_HAS_LINK_REGISTER && bpf_core_field_exists(task->utask->auprobe) && chain->count > 1 &&
        chain->addresses[1] == caller)
        caller = 0;
    chain->missed_caller = caller;
}

static __always_inline void take_user_stack(struct stack_source source, struct stack_section *stacks,
                                            struct task_struct *task)
{
    const struct pt_regs *saved = (const struct pt_regs *)bpf_task_pt_regs(task);

    if (!has_user_stack(task, saved))
        return;
    arch_read_registers(&stacks->user.registers, saved);
    if (source.in_uprobe && source.move)
        undo_probe_move(&stacks->user.registers, source.move);
    stacks->user.may_be_at_breakpoint = !source.in_uprobe && task->utask;
    if (stacks->user.may_be_at_breakpoint)
        leave_uprobe_page(&stacks->user.registers, task);
    if (takes_chains(source)) {
        stacks->user_kind = USER_STACK_CHAIN;
        take_chain(source, stacks, task, arch_is_32_bit(saved));
    } else if (arch_is_32_bit(saved)) {
        stacks->user_kind = USER_STACK_32_BIT;
    } else {
        stacks->user_kind = USER_STACK_COPY;
        copy_user_stack(source.of_other_task ? task : NULL, stacks, task);
        repair_stack_copy(stacks, task);
        if (source.of_other_task) /* now, since the caller checks next that it has not run meanwhile */
            send_outer_pages(task, &stacks->user, task);
    }
}

static __always_inline void clear_stacks(struct stack_section *stacks)
{
    stacks->kernel_size = 0;
    stacks->user_kind = USER_STACK_NONE;
    stacks->is_on_kernel_lock = stacks->starts_with_probed = stacks->is_unsampled = false;
    stacks->user.top = stacks->user.limit = stacks->user.beyond_limit = stacks->user.outer_id = 0;
    stacks->user.full_top = 0;
    stacks->user.size = stacks->user.span_count = stacks->user.gap_count = stacks->user.gaps_passed = 0;
}

#if ARCH_HAS_LINK_REGISTER
/* The function has made no frame record yet, so the kernel's walk leaves out its caller. */
static __always_inline void take_kernel_stack_at_entry(void *context, struct stack_section *stacks,
                                                       const struct task_struct *task)
{
    __u64 *frames = stacks->kernel;

    stacks->kernel_size =
        (__s32)bpf_get_stack(context, &frames[1], sizeof(stacks->kernel) - sizeof(*frames), 0);
    if (stacks->kernel_size <= 0)
        return;
    frames[0] = frames[1];
    frames[1] = arch_kernel_caller(context, task);
    stacks->kernel_size += sizeof(*frames);
}
#endif

/* False also where the kernel keeps no note of it. */
static __always_inline bool is_on_kernel_lock(const struct task_struct *task)
{
    return (bpf_core_field_exists(task->blocker) && task->blocker) ||
           (bpf_core_field_exists(task->blocked_on) && task->blocked_on);
}

/* Takes as much as is needed to hash the stacks. seal_stacks() adds the rest, if they are sent. */
static __always_inline void gather_stacks(struct stack_source source, struct stack_section *stacks,
                                          struct task_struct *task)
{
    clear_stacks(stacks);
    if (source.of_other_task)
        stacks->is_on_kernel_lock = is_on_kernel_lock(task);
    if (settings.stack.kernel && source.of_other_task)
        stacks->kernel_size = (__s32)bpf_get_task_stack(task, stacks->kernel, sizeof(stacks->kernel), 0);
#if ARCH_HAS_LINK_REGISTER
    else if (settings.stack.kernel && source.in_kprobe && source.at_entry)
        take_kernel_stack_at_entry(source.context, stacks, task);
#endif
    else if (settings.stack.kernel && !source.in_uprobe)
        stacks->kernel_size = (__s32)bpf_get_stack(source.context, stacks->kernel, sizeof(stacks->kernel), 0);
    /* Older kernels give a system call's tracepoint the user's registers, which have no kernel stack. */
    if (settings.stack.kernel && source.in_tracepoint && !stacks->kernel_size)
        stacks->kernel_size = (__s32)bpf_get_task_stack(task, stacks->kernel, sizeof(stacks->kernel), 0);
    /* A function that has jumped to its trampoline is not on the stack. It replaces our own frame. */
    if (source.in_trampoline && stacks->kernel_size > 0) {
        stacks->kernel[0] = bpf_get_func_ip(source.context);
        stacks->starts_with_probed = true;
    }
    if (settings.stack.user)
        take_user_stack(source, stacks, task);
}

/* Adds what only user space needs to the workspace's stack section and trailer. Returns the former's padded
 * size. */
static __always_inline __u64 seal_stacks(struct stack_source source, void *workspace,
                                         const struct task_struct *task)
{
    struct stack_section *stacks = stacks_in(workspace);

    if (takes_chains(source) && stacks->user_kind == USER_STACK_CHAIN)
        stacks->user.size = take_chain_build_ids(source.context, (struct frame_chain *)stacks->stack_bytes,
                                                 record_in(workspace)->header.pid, source.may_sleep);
    else if (!source.is_native && stacks->user_kind == USER_STACK_COPY)
        add_runtime_objects(source.of_other_task ? (struct task_struct *)task : NULL, trailer_in(workspace),
                            stacks, record_in(workspace)->header.pid);
    if (!source.of_other_task)
        send_outer_pages(NULL, &stacks->user, task);

    __u64 size = (stacks->user.size + 7) & ~7U;
    OPAQUE(size);
    size = sizeof(*stacks) + (size <= COPY_CAPACITY + 7 ? size : 0);
    stacks->section = (struct section_header){TAG_STACKS, (__u32)(size - sizeof(stacks->section))};
    return size;
}

/* Fills the workspace's trailer with what the run uses. */
static __always_inline void take_trailer(struct stack_source source, void *workspace,
                                         struct task_struct *task)
{
    if (!HAS_TRAILER)
        return;

    const struct event_header *header = &record_in(workspace)->header;
    struct task_struct *other = source.of_other_task ? task : NULL;
    struct trailer *trailer = trailer_in(workspace);
    struct process_info *info = settings.trailer.runtimes || settings.trailer.application_labels
                                    ? process_info_of(header->pid)
                                    : NULL;

    clear_trailer(trailer);
    if (info && !source.is_native)
        add_runtime_frames(other, trailer, task, info, header);
    if (HAS_LABELS)
        add_labels(other, trailer, task, source.is_plain ? NULL : info);
}

/* Starts a record of `task` in a workspace, which it returns. NULL if none is free. */
static __always_inline void *begin_record(struct stack_source source, struct task_struct *task)
{
    void *workspace = workspace_claim();

    if (workspace) {
        describe_event(&record_in(workspace)->header, task);
        take_trailer(source, workspace, task);
        gather_stacks(source, stacks_in(workspace), task);
    }
    return workspace;
}

/* Sends the workspace's record with its sections. `stacks_size` is what seal_stacks() returned, or 0. */
static __always_inline bool send_record(void *workspace, __u64 stacks_size)
{
    const __u64 size = settings.channel.stacks_offset - settings.channel.record_offset + stacks_size;
    struct event_record *record = record_in(workspace);

    /* Outer pages fill the buffer too. */
    const bool is_urgent = stacks_size && stacks_in(workspace)->user.outer_id;

    if (!HAS_TRAILER)
        return send(record, size, is_urgent);

    const struct trailer *trailer = trailer_in(workspace);
    __u64 more = trailer->size;

    OPAQUE(more);
    if (more > sizeof(trailer->bytes))
        more = 0;
    bpf_probe_read_kernel((char *)record + size, (__u32)more, trailer->bytes);
    return send(record, size + more, is_urgent | trailer->is_urgent);
}
