/* A thread's registers and user stack, as BPF copies them and the unwinder reads them. */
#pragma once

#include "bpf/abi/arch.h"

enum {
    MAX_STACK_SPANS = 24,
};

/* A run of readable stack. */
struct stack_span {
    __u64 address;
    __u64 size;
};

/* Where a Go thread's stacks are, as its runtime has it. All zeros for any other thread. */
struct go_stacks {
    __u64 system_sp; /* where the runtime would go on with the thread's own stack */
    __u64 goroutine; /* the address of the thread's current one; if there is none, the rest is 0 too */
    __u64 low;       /* the bounds of its stack */
    __u64 high;
    __u64 saved_sp; /* where it last left that stack */
    __u64 saved_pc;
#if ARCH_HAS_LINK_REGISTER
    __u64 saved_link;
#endif
};

/* Followed by the bytes of its spans, back to back. */
struct stack_copy {
    struct registers registers;
    struct go_stacks go;
    __u64 top;                  /* the root of the stack lies just below this; 0 if that is not known */
    __u64 limit;                /* where the copy stopped for lack of room; 0 if it did not */
    __u64 may_be_at_breakpoint; /* it has met uprobes, and this event is not one */
    __u64 beyond_limit;         /* how far it is from there to the top; 0 if that is not known */
    __u32 size;                 /* of all spans together */
    __u32 span_count;
    struct stack_span spans[MAX_STACK_SPANS];
};
