/*
 * Restores the return addresses that pending uretprobes have replaced in a stack copy, where calls use a link
 * register. The kernel puts its trampoline in that register, and records only the stack pointer at the time.
 * The function may have saved the register anywhere in its frame, just below that.
 */
#pragma once

#include "bpf/lib/stack_copy.h"

struct link_repair {
    struct stack_section *stacks;
    __u64 instance; /* the innermost `struct return_instance` */
    __u64 trampoline;
};

struct link_search {
    union {
        struct stack_section *stacks;
        __u64 instance;
    };
    __u64 address; /* of a saved link register; at first, its position among the copied bytes */
    __u64 nearest; /* the lowest `return_instance.stack` above `address` so far */
    __u64 caller;
};

static long pass_span(__u32 turn, struct link_search *search)
{
    __u64 index = turn;

    OPAQUE(index);
    if (index >= MAX_STACK_SPANS)
        return 1;

    const struct stack_span *span = &search->stacks->user.spans[index];
    const bool is_inside = search->address < span->size;
    search->address += is_inside ? span->address : -span->size;
    return is_inside;
}

static long try_instance(__u32 turn __attribute__((unused)), struct link_search *search)
{
    const struct return_instance *instance = (const struct return_instance *)search->instance;
    const __u64 stack = BPF_CORE_READ(instance, stack);

    if (stack > search->address && stack < search->nearest) {
        search->nearest = stack;
        search->caller = BPF_CORE_READ(instance, orig_ret_vaddr);
    }
    search->instance = (__u64)BPF_CORE_READ(instance, next);
    return !search->instance;
}

static __always_inline __u64 real_caller(const struct link_repair *repair, struct link_search *search)
{
    search->instance = repair->instance;
    search->nearest = ~0ULL;
    search->caller = repair->trampoline;
    bpf_loop(MAX_URETPROBE_DEPTH, try_instance, search, 0);
    return search->caller;
}

/* The last iteration is for the register itself, which belongs to a function that may have no frame. */
static long repair_one_saved_link(__u32 turn, struct link_repair *repair)
{
    struct stack_copy *copy = &repair->stacks->user;
    __u64 position = turn * sizeof(__u64);

    OPAQUE(position);
    if (position > COPY_CAPACITY)
        return 1;

    const bool is_register = position >= copy->size;
    __u64 *word = is_register ? &copy->registers.value[REGISTER_RETURN]
                              : (__u64 *)(repair->stacks->stack_bytes + position);
    /* With 52-bit addresses the trampoline lies above all else, and so loses bits as a signature does. */
    if (arch_code_address(*word) != arch_code_address(repair->trampoline))
        return 0;

    struct link_search search = {.stacks = repair->stacks, .address = position};
    if (is_register)
        search.address = copy->registers.value[REGISTER_SP] - 1;
    else
        bpf_loop(copy->span_count, pass_span, &search, 0);
    *word = real_caller(repair, &search);
    return 0;
}

static __always_inline void repair_saved_links(struct link_repair *repair)
{
    bpf_loop(repair->stacks->user.size / sizeof(__u64) + 1, repair_one_saved_link, repair, 0);
}
