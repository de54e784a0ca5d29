/* Where one process keeps the things that BPF reads at each event. User space finds out, from its files. */
#pragma once

#include "bpf/abi/runtimes/runtimes.h"

/* How the address of a thread-local variable is found. `slot` is one that the loader fills in. */
enum tls_model {
    TLS_ABSENT,
    TLS_FIXED,          /* `offset` from the thread pointer */
    TLS_OFFSET_IN_SLOT, /* initial-exec */
    TLS_DESCRIPTOR,
    TLS_INDEX_IN_SLOT,  /* global-dynamic: a module's number, and an offset in its block */
    TLS_MODULE_IN_SLOT, /* local-dynamic: the same, but with `offset` */
};

struct tls_route {
    enum tls_model model;
    __s64 offset;
    __u64 slot;
};

struct process_info {
    __u64 id; /* differs between the address spaces of a pid; 0 until user space has filled it in */
    __u32 is_musl;
    __u32 has_woken; /* user space, to read the names of the OpenTelemetry attributes while it can */
    struct tls_route custom_labels;
    struct tls_route otel_context;
    struct runtime_info runtimes;
    struct runtime_cache cache;
};
