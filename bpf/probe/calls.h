/* Tells one call of a function from all others, at its entry and again at its end. */
#pragma once

#include "bpf/probe/probes.h"

struct call {
    __u64 goroutine; /* or 0 */
    __u64 stack_mark;
    __u32 owner; /* the thread; of a goroutine, the process */
    __u32 pair;
};

/* A system call needs no mark, since it does not nest. */
static __always_inline struct call identify_call(const struct hit *hit)
{
    struct call call = {.owner = (__u32)hit->task->pid, .pair = hit->site->pair};

    if (hit->hook == BY_FENTRY || hit->hook == BY_FEXIT)
        call.stack_mark = (__u64)hit->context;
    else if (hit->hook != BY_TRACEPOINT)
        call.stack_mark =
            arch_stack_pointer(hit->context) + (hit->site->is_return ? 0 : ARCH_POPPED_BY_RETURN);
    /* Go moves a stack, but keeps distances from its top. */
    if (hit->hook == BY_UPROBE && hit->site->has_goroutine) {
        call.owner = (__u32)hit->task->tgid;
        call.goroutine = arch_go_register(hit->context);
        call.stack_mark -= go_read_word(NULL, call.goroutine, offsetof(struct go_g, high));
    }
    if (hit->site->is_unnested)
        call.stack_mark = 0;
    return call;
}
