/* Decides which tasks a tool may look at. Nothing is read from any other. */
#pragma once

#include "bpf/lib/settings.h"

/* User space maps this, to drop the mapping records of every other process. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct target_state);
} target_state SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, bool);
} target_threads SEC(".maps");

/* Placeholders for the pinned maps of --cgroupmap and --mntnsmap. Only their keys matter. */
struct id_set {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u64);
    __type(value, __u32);
} cgroup_filter SEC(".maps"), mntns_filter SEC(".maps");

/* Returns the number that our pid namespace has for `pid`, or 0 if it has none. */
__noinline __u32 number_in_our_namespace(__u64 pid_address)
{
    const struct pid *pid = (const struct pid *)pid_address;
    const __u32 deepest = BPF_CORE_READ(pid, level);
    const char *numbers = (const char *)pid + bpf_core_field_offset(struct pid, numbers);

    for (__u64 level = 1; level <= deepest && level <= MAX_PID_NS_LEVEL; level++) {
        const struct upid *upid = (const struct upid *)(numbers + level * bpf_core_type_size(struct upid));

        if (BPF_CORE_READ(upid, ns, ns.inum) == settings.target.pid_namespace)
            return (__u32)BPF_CORE_READ(upid, nr);
    }
    return 0;
}

static __always_inline __u32 task_tid(const struct task_struct *task)
{
    if (!settings.target.pid_namespace)
        return (__u32)task->pid;
    return number_in_our_namespace((__u64)BPF_CORE_READ(task, thread_pid));
}

static __always_inline __u32 task_pid(const struct task_struct *task)
{
    return settings.target.pid_namespace ? task_tid(task->group_leader) : (__u32)task->tgid;
}

/*
 * The same for a raw tracepoint's argument, which the verifier does not know to be a task. Such programs are
 * slower, but libbpf can load them without parsing the kernel's BTF.
 */
static __always_inline __u32 raw_task_tid(const struct task_struct *task)
{
    return settings.target.pid_namespace ? task_tid(task) : (__u32)BPF_CORE_READ(task, pid);
}

static __always_inline __u32 raw_task_pid(const struct task_struct *task)
{
    return raw_task_tid(BPF_CORE_READ(task, group_leader));
}

static __always_inline struct target_state *shared_state(void)
{
    return bpf_map_lookup_elem(&target_state, &(__u32){0});
}

static __always_inline bool is_active(void)
{
    const struct target_state *state = shared_state();

    return state && state->active;
}

static __always_inline __u64 *followed_word(__u32 pid)
{
    struct target_state *state = shared_state();

    if (!state)
        return NULL;
    OPAQUE(state);
    return &state->followed[pid % MAX_PID / 64];
}

static __always_inline bool is_followed(__u32 pid)
{
    const __u64 *word = followed_word(pid);

    return word && (*word >> (pid % 64) & 1);
}

static __always_inline void set_followed(__u32 pid, bool value)
{
    __u64 *word = followed_word(pid);

    if (word && value)
        __sync_fetch_and_or(word, 1ULL << (pid % 64));
    else if (word)
        __sync_fetch_and_and(word, ~(1ULL << (pid % 64)));
}

/* Turns a BTF-typed pointer into a scalar, since a global function cannot take one. */
static __always_inline __u64 as_number(const void *pointer)
{
    __u64 number;

    bpf_probe_read_kernel(&number, sizeof(number), (const void *)&pointer);
    return number;
}

/* Global, so that the verifier goes through its loop once. */
__noinline bool is_in_target_cgroup(__u64 task_address)
{
    const struct task_struct *task = (const struct task_struct *)task_address;
    const struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);

    for (int depth = 0; cgroup && depth < MAX_CGROUP_DEPTH; depth++) {
        if (BPF_CORE_READ(cgroup, kn, id) == settings.target.cgroup_id)
            return true;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup); /* a read that fails gives 0 */
    }
    return false;
}

static __always_inline bool passes_pinned_filters(const struct task_struct *task)
{
    if (settings.target.filter_by_cgroup_map &&
        !bpf_map_lookup_elem(&cgroup_filter, &(__u64){task->cgroups->dfl_cgrp->kn->id}))
        return false;
    return !settings.target.filter_by_mount_namespace_map ||
           bpf_map_lookup_elem(&mntns_filter, &(__u64){task->nsproxy->mnt_ns->ns.inum});
}

static __always_inline bool is_target(const struct task_struct *task)
{
    const enum target_kind kind = settings.target.kind;
    const __u32 pid = task_pid(task);

    if (!is_active() ||
        (settings.target.only_cpu >= 0 && (__s32)bpf_get_smp_processor_id() != settings.target.only_cpu))
        return false;
    /* The idle tasks; or a task outside our namespace, which we could not tell from any other. */
    if (!pid)
        return kind == TARGET_EVERYTHING && settings.target.include_idle && !task->tgid;
    if (pid == settings.target.excluded_pid || (kind != TARGET_EVERYTHING && !is_followed(pid)))
        return false;
    if (pid == settings.target.command_pid && (task->group_leader->flags & PF_FORKNOEXEC))
        return false;
    if (kind == TARGET_THREADS && !bpf_map_lookup_elem(&target_threads, &(__u32){task_tid(task)}))
        return false;
    if (kind == TARGET_CGROUP && !is_in_target_cgroup(as_number(task)))
        return false;
    if (settings.target.only_uid >= 0 && (__u32)bpf_get_current_uid_gid() != settings.target.only_uid)
        return false;
    if (settings.target.only_threads &&
        !(task->flags & PF_KTHREAD) == (settings.target.only_threads == KERNEL_THREADS))
        return false;
    return passes_pinned_filters(task);
}

/* Runs before the child does. Its id may be reused, so whatever was recorded for that id is replaced. */
SEC("raw_tp/sched_process_fork")
int on_fork(const __u64 *arguments)
{
    const struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
    const __u32 tid = raw_task_tid(child);

    if (settings.target.kind == TARGET_THREADS)
        bpf_map_delete_elem(&target_threads, &tid);
    if (tid && tid == raw_task_pid(child))
        set_followed(tid, (settings.target.follow_children && is_followed(raw_task_pid(parent))) ||
                              (settings.target.kind == TARGET_CGROUP && is_in_target_cgroup((__u64)child)));
    return 0;
}

SEC("raw_tp/cgroup_attach_task")
int on_cgroup_move(const __u64 *arguments)
{
    const struct task_struct *task = (void *)arguments[2];
    const __u32 pid = raw_task_pid(task);

    if (pid && is_in_target_cgroup((__u64)task))
        set_followed(pid, true);
    return 0;
}
