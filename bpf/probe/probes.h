/*
 * One program for each way of hooking, which all sites of that kind share. User space loads those that it
 * needs. The includer defines on_probe(), and UPROBE_MAY_SLEEP as 0 or 1.
 */
#pragma once

#include "bpf/abi/probe_records.h"
#include "bpf/lib/stacks.h"

#define TS_COMPAT 2 /* in x86's thread_info.status; 64-bit code sets it too, with int 0x80 */

/* For each way in which the kernel hides events from probes, the last process that met it, or 0. */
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

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct probe_site);
} sites SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct probe_usage);
} probe_usage SEC(".maps");

/* A hit that takes more nanoseconds has slept or been preempted. */
#define LONGEST_TIMED_HIT 200000

/* These two are global, so that the verifier goes through each once and not on every path. */
__noinline int begin_hit(__u64 trap)
{
    struct probe_usage *usage = bpf_map_lookup_elem(&probe_usage, &(__u32){0});

    if (!usage || trap >= TRAP_KIND_COUNT)
        return 0;
    usage->hits[trap]++;
    usage->timed_since = ++usage->all_hits % HITS_PER_TIMED_HIT ? 0 : bpf_ktime_get_ns();
    return 0;
}

__noinline int end_hit(void)
{
    struct probe_usage *usage = bpf_map_lookup_elem(&probe_usage, &(__u32){0});

    if (!usage || !usage->timed_since)
        return 0;

    const __u64 time = bpf_ktime_get_ns() - usage->timed_since;
    usage->sampled_time += time < LONGEST_TIMED_HIT ? time : 0;
    usage->timed_since = 0;
    return 0;
}

enum hook {
    BY_UPROBE,
    BY_KPROBE,
    BY_TRACEPOINT,
    BY_FENTRY,
    BY_FEXIT,
};

struct hit {
    void *context;
    struct task_struct *task;
    const struct probe_site *site;
    __u32 site_number;
    enum hook hook;
    bool is_plain; /* wants neither stacks nor labels, which is known when it is compiled */
};

static __always_inline void on_probe(const struct hit *hit, struct stack_source source);

const volatile bool never;

/*
 * Since Linux 6.13 a program may get one private stack for each CPU, even one for uprobes, which can be
 * preempted by itself. Two threads then share their variables. A program with a tail call gets no such stack,
 * though the call be dead code.
 */
static __always_inline void refuse_private_stack(void *context)
{
    if (never)
        bpf_tail_call(context, NULL, 0);
}

static __always_inline int dispatch(void *context, enum hook hook, bool is_plain)
{
    struct hit hit = {
        .context = context, .task = bpf_get_current_task_btf(), .hook = hook, .is_plain = is_plain};

    if (hook == BY_UPROBE)
        refuse_private_stack(context);
    if (!is_target(hit.task))
        return 0;

    /* A return runs the hooks of every process, though an entry runs only those of its own. */
    const __u64 cookie = bpf_get_attach_cookie(context);
    if (hook == BY_UPROBE && cookie >> COOKIE_PID_SHIFT && cookie >> COOKIE_PID_SHIFT != task_pid(hit.task))
        return 0;
    hit.site_number = (__u32)cookie;
    hit.site = bpf_map_lookup_elem(&sites, &(__u32){hit.site_number});
    if (!hit.site)
        return 0;
    begin_hit(hit.site->trap);
    if (hook == BY_UPROBE && hit.site->is_return)
        note_deep_return(hit.task);
    on_probe(&hit, (struct stack_source){
                       .context = context,
                       .in_uprobe = hook == BY_UPROBE,
                       .in_kprobe = hook == BY_KPROBE,
                       .in_tracepoint = hook == BY_TRACEPOINT,
                       .in_trampoline = hook == BY_FENTRY || hook == BY_FEXIT,
                       .may_sleep = hook == BY_UPROBE && UPROBE_MAY_SLEEP,
                       .at_entry = hit.site->is_entry,
                       .move = &hit.site->move,
                   });
    end_hit();
    return 0;
}

#if UPROBE_MAY_SLEEP
SEC("uprobe.s")
#else
SEC("uprobe")
#endif
int on_uprobe(void *context)
{
    return dispatch(context, BY_UPROBE, false);
}

SEC("kprobe")
int on_kprobe(void *context)
{
    return dispatch(context, BY_KPROBE, false);
}

/* Returning 0 would hide the event from everyone else who has it open with perf. */
SEC("tracepoint")
int on_tracepoint(void *context)
{
    return !dispatch(context, BY_TRACEPOINT, false);
}

SEC("fentry")
int on_fentry(void *context)
{
    return dispatch(context, BY_FENTRY, false);
}

SEC("fexit")
int on_fexit(void *context)
{
    return dispatch(context, BY_FEXIT, false);
}
