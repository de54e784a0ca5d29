/* Notices when a target does something that the kernel keeps from our probes. */
#pragma once

#include "bpf/abi/probe_records.h"
#include "bpf/lib/stacks.h"

#define TS_COMPAT 2 /* in x86's thread_info.status; 64-bit code sets it too, with int 0x80 */

/* For each, the last process that met it, or 0. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, BLIND_SPOT_COUNT);
    __type(key, __u32);
    __type(value, __u32);
} blind_spots SEC(".maps");

static __always_inline void note_blind_spot(enum blind_spot spot, const struct task_struct *task)
{
    bpf_map_update_elem(&blind_spots, &spot, &(__u32){task_pid(task)}, BPF_ANY);
}

/* In a return probe. Some kernels have taken this return off the count already. */
static __always_inline void note_deep_return(const struct task_struct *task)
{
    if (task->utask->depth >= MAX_URETPROBE_DEPTH - 1)
        note_blind_spot(BLIND_TO_DEEP_RETURN, task);
}

/* 32-bit system calls have functions of their own, and no tracepoints but this one. */
SEC("raw_tp/sys_enter")
int note_compat_syscall(const __u64 *arguments __attribute__((unused)))
{
    struct task_struct *task = bpf_get_current_task_btf();
    const bool is_compat = bpf_core_field_exists(task->thread_info.status)
                               ? task->thread_info.status & TS_COMPAT
                               : arch_is_32_bit((const struct pt_regs *)bpf_task_pt_regs(task));

    if (is_compat && is_target(task))
        note_blind_spot(BLIND_TO_COMPAT_SYSCALL, task);
    return 0;
}
