/* Decides which tasks a tool may look at. Nothing is read from any other. */
#pragma once

#include "bpf/lib/settings.h"

#define MAX_HIERARCHIES 32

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

/*
 * With TARGET_NAMED, a bit for each pid, set while it runs a program of another name. Such a process stays
 * followed, since user space may have yet to read the records from before its exec.
 */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} departed SEC(".maps");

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

/* Returns what gettid() gives the task. */
static __always_inline __u32 task_own_tid(const struct task_struct *task)
{
    const struct pid *pid = BPF_CORE_READ(task, thread_pid);
    const char *numbers = (const char *)pid + bpf_core_field_offset(struct pid, numbers);
    const __u64 level = BPF_CORE_READ(pid, level);

    return (__u32)BPF_CORE_READ((const struct upid *)(numbers + level * bpf_core_type_size(struct upid)), nr);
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

static __always_inline __u64 *departed_word(__u32 pid)
{
    return settings.target.kind == TARGET_NAMED ? bpf_map_lookup_elem(&departed, &(__u32){pid / 64}) : NULL;
}

static __always_inline bool has_bit(const __u64 *word, __u32 pid)
{
    return word && (*word >> (pid % 64) & 1);
}

static __always_inline void set_bit(__u64 *word, __u32 pid, bool value)
{
    if (word && value)
        __sync_fetch_and_or(word, 1ULL << (pid % 64));
    else if (word)
        __sync_fetch_and_and(word, ~(1ULL << (pid % 64)));
}

static __always_inline bool is_followed(__u32 pid)
{
    return has_bit(followed_word(pid), pid);
}

/* Global, to keep the key off its callers' stacks. */
__noinline bool has_departed(__u32 pid)
{
    return has_bit(departed_word(pid), pid);
}

/* Turns a BTF-typed pointer into a scalar, since a global function cannot take one. */
static __always_inline __u64 as_number(const void *pointer)
{
    __u64 number;

    bpf_probe_read_kernel(&number, sizeof(number), (const void *)&pointer);
    return number;
}

static __always_inline const struct cgroup *cgroup_in_target_hierarchy(const struct task_struct *task)
{
    const struct css_set *set = BPF_CORE_READ(task, cgroups);

    if (!settings.target.cgroup.hierarchy)
        return BPF_CORE_READ(set, dfl_cgrp);

    const struct list_head *head = (const void *)set + bpf_core_field_offset(struct css_set, cgrp_links);
    const struct list_head *node = BPF_CORE_READ(head, next);

    for (int i = 0; node != head && i < MAX_HIERARCHIES; i++, node = BPF_CORE_READ(node, next)) {
        const struct cgrp_cset_link *link = KERNEL_CONTAINER(node, struct cgrp_cset_link, cgrp_link);
        const struct cgroup *cgroup = BPF_CORE_READ(link, cgrp);

        if ((__u32)BPF_CORE_READ(cgroup, root, hierarchy_id) == settings.target.cgroup.hierarchy)
            return cgroup;
    }
    return NULL;
}

/* Global, so that the verifier goes through its loops once. */
__noinline bool is_in_target_cgroup(__u64 task_address)
{
    const struct cgroup *cgroup = cgroup_in_target_hierarchy((const struct task_struct *)task_address);
    const struct target_state *state = shared_state();

    for (int depth = 0; state && cgroup && depth < MAX_CGROUP_DEPTH; depth++) {
        if (BPF_CORE_READ(cgroup, kn, id) == state->cgroup_id)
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
    if (!settings.target.filter_by_mount_namespace_map)
        return true;

    const struct nsproxy *namespaces = task->nsproxy; /* which an exit on another CPU may clear */
    return namespaces && bpf_map_lookup_elem(&mntns_filter, &(__u64){namespaces->mnt_ns->ns.inum});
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
    if (kind == TARGET_NAMED && has_departed(pid))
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

/* `address` is that of a string in the kernel. */
__noinline bool is_target_name(__u64 address, bool may_be_cut)
{
    char name[FILE_NAME_SIZE] = {};

    bpf_probe_read_kernel_str(name, sizeof(name), (const void *)address);
    for (__u32 i = 0; i < settings.target.name_count && i < MAX_TARGET_NAMES; i++)
        if (name_matches(settings.target.names[i], name, may_be_cut))
            return true;
    return false;
}

static __always_inline void add_found(__u32 pid)
{
    struct target_state *state = shared_state();

    if (state)
        state->has_found = true;
    set_bit(departed_word(pid), pid, false);
    set_bit(followed_word(pid), pid, true);
}

static __always_inline void count_left_out(void)
{
    struct target_state *state = shared_state();

    if (state)
        __sync_fetch_and_add(&state->left_out, 1);
}

/* Runs before the child does. Its id may be reused, so whatever was recorded for that id is replaced. */
SEC("raw_tp/sched_process_fork")
int on_fork(const __u64 *arguments)
{
    const struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
    const __u32 tid = raw_task_tid(child);

    if (settings.target.kind == TARGET_THREADS)
        bpf_map_delete_elem(&target_threads, &tid);
    if (!tid || tid != raw_task_pid(child))
        return 0;

    const __u32 parent_pid = raw_task_pid(parent);
    const bool is_of_target = is_followed(parent_pid) && !has_departed(parent_pid);

    set_bit(departed_word(tid), tid, false);
    set_bit(followed_word(tid), tid, is_of_target && settings.target.follow_children);
    if (is_of_target && !settings.target.follow_children)
        count_left_out();
    /* A child has the name of the thread that forked it. */
    if (settings.target.kind == TARGET_CGROUP
            ? is_in_target_cgroup((__u64)child)
            : settings.target.name_count &&
                  is_target_name((__u64)child + bpf_core_field_offset(struct task_struct, comm), false))
        add_found(tid);
    return 0;
}

/* An exec passes the whole name of its file here, before the kernel has mapped anything of that. */
SEC("raw_tp/task_rename")
int on_new_name(const __u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    const bool is_exec =
        (__u64)task == bpf_get_current_task() && BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
    const __u32 pid = raw_task_pid(task);

    if (!pid || BPF_CORE_READ(task, group_leader) != task)
        return 0;
    if (is_target_name(arguments[1], !is_exec)) {
        add_found(pid);
    } else if (is_exec && settings.target.kind == TARGET_NAMED && !has_departed(pid)) {
        if (is_followed(pid))
            count_left_out();
        /* Followed or not: user space may have just read the old name. */
        set_bit(departed_word(pid), pid, true);
    }
    return 0;
}

SEC("raw_tp/cgroup_attach_task")
int on_cgroup_move(const __u64 *arguments)
{
    const struct task_struct *task = (void *)arguments[2];
    const __u32 pid = raw_task_pid(task);

    if (pid && is_in_target_cgroup((__u64)task))
        add_found(pid);
    return 0;
}

/* systemd removes a unit's cgroup and makes another when it restarts the unit. */
SEC("raw_tp/cgroup_mkdir")
int on_new_cgroup(const __u64 *arguments)
{
    const struct cgroup *cgroup = (void *)arguments[0];
    struct target_state *state = shared_state();
    char name[FILE_NAME_SIZE] = {};

    if (!state || (__u32)BPF_CORE_READ(cgroup, root, hierarchy_id) != settings.target.cgroup.hierarchy ||
        BPF_CORE_READ(cgroup, self.parent, cgroup, kn, id) != settings.target.cgroup.parent_id)
        return 0;
    bpf_probe_read_kernel_str(name, sizeof(name), BPF_CORE_READ(cgroup, kn, name));
    for (int i = 0; i < FILE_NAME_SIZE && name[i] == settings.target.cgroup.name[i]; i++) {
        if (!name[i]) {
            state->cgroup_id = BPF_CORE_READ(cgroup, kn, id);
            break;
        }
    }
    return 0;
}
