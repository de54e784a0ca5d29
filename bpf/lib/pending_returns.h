/*
 * While any tracer's uretprobe is pending, the stack holds the address of the kernel's trampoline in place of
 * the return address. The kernel keeps a list of the real ones, innermost first, and these put them back in
 * our copy.
 */
#pragma once

#include "bpf/lib/pending_links.h"

struct repair {
    struct stack_section *stacks;
    __u64 instance; /* the next `struct return_instance` */
    __u64 trampoline;
};

static __always_inline struct repair repair_for(struct stack_section *stacks, const struct task_struct *task)
{
    struct repair repair = {.stacks = stacks,
                            .instance = (__u64)BPF_CORE_READ(task, utask, return_instances)};

    if (repair.instance)
        repair.trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
    return repair;
}

struct word_search {
    struct stack_section *stacks;
    __u64 address;
    __u64 position; /* among the copied bytes */
    __u64 found;
};

static long look_in_span(__u32 turn, struct word_search *search)
{
    __u64 index = turn;

    OPAQUE(index);
    if (index >= MAX_STACK_SPANS)
        return 1;

    const struct stack_span *span = &search->stacks->user.spans[index];
    search->found = search->address - span->address < span->size;
    search->position += search->found ? search->address - span->address : span->size;
    return search->found != 0;
}

static long repair_one_word(__u32 turn __attribute__((unused)), struct repair *repair)
{
    const struct return_instance *instance = (const struct return_instance *)repair->instance;
    if (!instance)
        return 1;

    struct word_search search = {.stacks = repair->stacks, .address = BPF_CORE_READ(instance, stack)};
    bpf_loop(repair->stacks->user.span_count, look_in_span, &search, 0);

    __u64 position = search.position;
    OPAQUE(position);
    if (search.found && position <= COPY_CAPACITY) {
        __u64 *word = (__u64 *)(repair->stacks->stack_bytes + position);

        if (*word == repair->trampoline) /* after a longjmp it is not */
            *word = BPF_CORE_READ(instance, orig_ret_vaddr);
    }
    repair->instance = (__u64)BPF_CORE_READ(instance, next);
    return 0;
}

/* Global, so that the verifier goes through it once. */
__noinline int repair_workspace(__u32 number, __u64 instance, __u64 trampoline)
{
    void *workspace = bpf_map_lookup_elem(&scratch, &number);

    if (!workspace)
        return 0;

    struct stack_section *stacks = stacks_in(workspace);
    struct repair repair = {stacks, instance, trampoline};

    if (ARCH_HAS_LINK_REGISTER)
        repair_saved_links(&(struct link_repair){stacks, repair.instance, repair.trampoline});
    else
        bpf_loop(MAX_URETPROBE_DEPTH, repair_one_word, &repair, 0);
    return 0;
}

static __always_inline void repair_stack_copy(struct stack_section *stacks, const struct task_struct *task)
{
    const struct repair repair = repair_for(stacks, task);

    if (repair.instance)
        repair_workspace(workspace_number(stacks), repair.instance, repair.trampoline);
}

/* Skips a return_instance that is chained, or whose function has returned. With a link register, also one
 * whose function has nothing on the stack, and so is not in the frame-pointer chain. */
static long skip_finished_return(__u32 turn __attribute__((unused)), struct repair *repair)
{
    const struct return_instance *instance = (const struct return_instance *)repair->instance;

    if (!instance || (BPF_CORE_READ(instance, stack) >=
                          repair->stacks->user.registers.value[REGISTER_SP] + ARCH_HAS_LINK_REGISTER &&
                      !BPF_CORE_READ(instance, chained)))
        return 1;
    repair->instance = (__u64)BPF_CORE_READ(instance, next);
    return 0;
}

static long repair_one_link(__u32 turn, struct repair *repair)
{
    struct frame_chain *chain = (struct frame_chain *)repair->stacks->stack_bytes;
    __u64 index = turn;

    OPAQUE(index);
    if (index >= MAX_CHAIN_FRAMES || chain->addresses[index] != repair->trampoline)
        return 0;
    bpf_loop(MAX_URETPROBE_DEPTH, skip_finished_return, repair, 0);

    const struct return_instance *instance = (const struct return_instance *)repair->instance;
    if (!instance)
        return 1;
    chain->addresses[index] = BPF_CORE_READ(instance, orig_ret_vaddr);
    repair->instance = (__u64)BPF_CORE_READ(instance, next);
    return 0;
}

/* Newer kernels have done this already. */
static __always_inline void repair_frame_chain(struct stack_section *stacks, const struct task_struct *task)
{
    struct repair repair = repair_for(stacks, task);

    if (repair.instance)
        bpf_loop(((struct frame_chain *)stacks->stack_bytes)->count, repair_one_link, &repair, 0);
}
