/* A thread's registers and user stack, as BPF copies them and the unwinder reads them. */
#pragma once

#include "bpf/abi/runtimes/runtimes.h"

enum {
    MAX_STACK_SPANS = 24,
};

/* A run of readable stack. */
struct stack_span {
    __u64 address;
    __u64 size;
};

/* Followed by the bytes of its spans, back to back. */
struct stack_copy {
    struct registers registers;
    struct runtime_stacks runtimes;
    __u64 top;                  /* the root of the stack lies just below this; 0 if that is not known */
    __u64 limit;                /* where the copy stopped for lack of room; 0 if it did not */
    __u64 may_be_at_breakpoint; /* it has met uprobes, and this event is not one */
    __u64 beyond_limit;         /* how far it is from there to the top; 0 if that is not known */
    __u32 size;                 /* of all spans together */
    __u32 span_count;
    struct stack_span spans[MAX_STACK_SPANS];
};
