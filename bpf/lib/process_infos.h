/* Keeps each process's process_info: a forked child inherits it at once, and exec deletes it. */
#pragma once

#include "bpf/abi/process_info.h"
#include "bpf/lib/targets.h"

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct process_info);
} process_infos SEC(".maps");

static __always_inline struct process_info *process_info_of(__u32 pid)
{
    struct process_info *info = bpf_map_lookup_elem(&process_infos, &pid);

    return info && info->id ? info : NULL;
}

SEC("raw_tp/sched_process_fork")
int inherit_process_info(const __u64 *arguments)
{
    const struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];

    if (BPF_CORE_READ(child, group_leader) != child)
        return 0;

    const struct process_info *info = process_info_of(raw_task_pid(parent));
    const __u32 pid = raw_task_pid(child);

    bpf_map_delete_elem(&process_infos, &pid);
    if (info && (settings.target.follow_children || settings.target.maps_everything)) {
        struct process_info copy = *info;

        copy.id = bpf_ktime_get_ns();
        copy.has_woken = false;
        bpf_map_update_elem(&process_infos, &pid, &copy, BPF_ANY);
    }
    return 0;
}

/* Exec renames a task just before user space hears of it, so what user space writes for the new program
 * stays. */
SEC("raw_tp/task_rename")
int drop_process_info(const __u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];

    if ((__u64)task == bpf_get_current_task() && BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
        bpf_map_delete_elem(&process_infos, &(__u32){raw_task_pid(task)});
    return 0;
}
