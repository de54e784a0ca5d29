/* What BPF and user space share about Go. */
#pragma once

#include "bpf/abi/arch.h"

struct go_info {
    __u64 tls_slot;       /* where a Go library has the offset of its thread-local g; 0 if there is none */
    __u32 labels_offset;  /* in runtime.g; 0 if there are none to read */
    __u32 labels_are_map; /* and not a slice */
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
