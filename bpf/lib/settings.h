/* What every tool's BPF object starts with. */
#pragma once

#include "vmlinux/core.h"

#include "bpf/abi/records.h"

/* The helpers that read memory are open only to programs that declare a GPL-compatible licence. */
char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile struct capture_settings settings;

/* Keeps the compiler from moving or merging a check that the verifier needs to see. */
#define OPAQUE(variable) asm volatile("" : "+r"(variable))

/* How many of a section's stack_bytes a copy may fill. The workspace is a page longer, for the verifier's
 * sake. */
#define COPY_CAPACITY ((__u64)settings.stack.max_bytes + ARCH_RED_ZONE)
