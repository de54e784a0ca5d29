/* From the descriptor of a BPF link to its kretprobe, as Linux 6.1 to 6.6 have it. */
#pragma once

#include "vmlinux/core.h"

struct file {
    void *private_data;
} KERNEL_TYPE;

struct fdtable {
    struct file **fd;
} KERNEL_TYPE;

struct files_struct {
    struct fdtable *fdt;
} KERNEL_TYPE;

struct bpf_perf_link {
    struct file *perf_file;
} KERNEL_TYPE;

struct trace_event_call {
    int flags;
} KERNEL_TYPE;

struct perf_event {
    struct trace_event_call *tp_event;
} KERNEL_TYPE;

struct trace_probe_event {
    struct trace_event_call call;
    struct list_head probes;
} KERNEL_TYPE;

struct trace_probe {
    struct list_head list;
} KERNEL_TYPE;

struct kretprobe {
    int nmissed; /* calls that found all of its instances in use */
} KERNEL_TYPE;

struct trace_kprobe {
    struct kretprobe rp;
    struct trace_probe tp;
} KERNEL_TYPE;
