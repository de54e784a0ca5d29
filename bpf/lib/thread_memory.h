/*
 * Finds a thread's stack, and its thread-local variables. The GOT slots for TLS are read at each event: they
 * hold 0 until the dynamic loader fills them, so nobody has to wait for it.
 */
#pragma once

#include "bpf/abi/arch.h"
#include "bpf/abi/process_info.h"
#include "bpf/lib/user_memory.h"

/* A stretch of stack to copy. `top` is 0 if unknown. */
struct stack_region {
    __u64 sp;
    __u64 top;
};

/*
 * The main thread's stack ends at the program's arguments, and glibc and musl put any other thread's control
 * block right above its stack. No stack reaches across either, so the nearer one is a bound for all kinds.
 */
static __always_inline __u64 stack_top(const struct task_struct *task, __u64 sp)
{
    const __u64 arguments = task->mm->start_stack, control_block = arch_thread_pointer(task);

    if (control_block > sp && (control_block < arguments || arguments < sp))
        return control_block;
    return arguments >= sp ? arguments : 0;
}

/* The thread's DTV (its TLS blocks, by module) has a length. A block is allocated on first use. */
static __always_inline __u64 in_module_block(struct task_struct *other, __u64 thread_pointer, bool is_musl,
                                             __u64 module, __u64 offset)
{
    const __u64 vector = module ? read_user_word(other, thread_pointer + ARCH_DTV_OFFSET(is_musl)) : 0;
    const __u64 stride = is_musl ? 8 : 16;

    if (!vector || module > read_user_word(other, is_musl ? vector : vector - stride))
        return 0;

    const __u64 block = read_user_word(other, vector + module * stride);
    return block && block != ~0ULL ? block + offset : 0;
}

/* Returns the pointer that the thread has in the variable, or 0. */
static __always_inline __u64 read_thread_local(struct task_struct *other, __u64 thread_pointer, bool is_musl,
                                               const struct tls_route *route)
{
    const enum tls_model model = route->model;
    __u64 slot[2] = {0}, address;

    if (!model || !thread_pointer)
        return 0;
    if (model != TLS_FIXED)
        read_user(other, slot, model == TLS_OFFSET_IN_SLOT ? sizeof(slot[0]) : sizeof(slot), route->slot);

    /* A TLS descriptor is a function, and either an offset or a pointer to an index. */
    const __u64 offset = model == TLS_FIXED        ? (__u64)route->offset
                         : model == TLS_DESCRIPTOR ? slot[1]
                                                   : slot[0];
    if (model == TLS_FIXED || model == TLS_OFFSET_IN_SLOT ||
        (model == TLS_DESCRIPTOR && arch_is_tls_offset(offset))) {
        address = offset ? thread_pointer + offset : 0;
    } else {
        if (model == TLS_DESCRIPTOR && !read_user(other, slot, sizeof(slot), offset))
            return 0;
        address = in_module_block(other, thread_pointer, is_musl, slot[0],
                                  model == TLS_MODULE_IN_SLOT ? (__u64)route->offset : slot[1]);
    }
    return address ? read_user_word(other, address) : 0;
}
