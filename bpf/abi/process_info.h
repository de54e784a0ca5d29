/* Where one process keeps the things that BPF reads at each event. User space finds out, from its files. */
#pragma once

#include "bpf/abi/runtimes/runtimes.h"
#include "bpf/abi/tls_route.h"

struct process_info {
    __u64 id; /* differs between the address spaces of a pid; 0 until user space has filled it in */
    __u32 is_musl;
    __u32 has_woken; /* user space, to read the names of the OpenTelemetry attributes while it can */
    struct tls_route custom_labels;
    struct tls_route otel_context;
    struct runtime_info runtimes;
    struct runtime_cache cache;
};
