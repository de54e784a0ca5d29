/*
 * A kretprobe has room for about two pending calls a CPU, and drops the returns of any more. The kernel
 * counts them, but before Linux 6.7 tells nobody who made the probe through perf. So this looks the count up.
 */
#pragma once

#include "bpf/abi/arch.h"
#include "vmlinux/kretprobe.h"

/* Is never attached: user space runs it, with its descriptor of the probe's link. */
SEC("raw_tp")
int count_dropped_returns(const __u64 *arguments)
{
    const struct task_struct *task = bpf_get_current_task_btf();
    const struct file *file = NULL;

    bpf_probe_read_kernel((void *)&file, sizeof(void *), BPF_CORE_READ(task, files, fdt, fd) + arguments[0]);

    const struct bpf_perf_link *link = BPF_CORE_READ(file, private_data);
    const struct perf_event *event = BPF_CORE_READ(link, perf_file, private_data);
    const struct trace_event_call *call = BPF_CORE_READ(event, tp_event);
    const struct trace_probe_event *shared = KERNEL_CONTAINER(call, struct trace_probe_event, call);
    const struct list_head *first = BPF_CORE_READ(shared, probes.next);
    const struct trace_kprobe *probe = KERNEL_CONTAINER(first, struct trace_kprobe, tp.list);

    return BPF_CORE_READ(probe, rp.nmissed);
}
