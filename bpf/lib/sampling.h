/* On each tick of a per-CPU event, sends the stacks of the thread that was running. */
#pragma once

#include "bpf/lib/stacks.h"
#include "bpf/lib/thinning.h"
#include "vmlinux/perf_event.h"

struct last_tick {
    __u64 ended_at;
    __u64 event_id;
    bool was_targets;
    bool was_throttled;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct last_tick);
} last_ticks SEC(".maps");

static __always_inline const struct perf_event *event_of(const void *context)
{
    return BPF_CORE_READ((const struct bpf_perf_event_data_kern *)as_number(context), event);
}

/*
 * The kernel keeps no count of the ticks that it drops while throttled, or while the CPU is in another BPF
 * program or a map's system call. But a timer is always set for the first multiple of its period to come. So
 * if this tick was due later than that, others came between; one that is merely late has skipped none. A
 * cycle counter shows only that it was throttled.
 */
static __always_inline void count_skipped_ticks(const struct perf_event *event, const struct last_tick *last)
{
    __u64 skipped = last->was_throttled;

    if (BPF_CORE_READ(event, attr.type) != PERF_TYPE_HARDWARE) {
        const __u64 wanted = BPF_CORE_READ(event, hw.sample_period);
        const __u64 period = wanted > SHORTEST_TIMER_PERIOD ? wanted : SHORTEST_TIMER_PERIOD;
        const __u64 due = (__u64)BPF_CORE_READ(event, hw.hrtimer._softexpires);
        const __u64 set_by = last->ended_at + period / 4;

        skipped = due > set_by ? (due - set_by) / period : 0;
    }
    if (skipped)
        count_own(last->was_throttled ? TICKS_SKIPPED_THROTTLED : TICKS_SKIPPED_BUSY, skipped);
}

static __always_inline void take_sample(struct stack_source source, struct task_struct *task)
{
    const __u32 ticks = weigh_tick();

    if (!ticks)
        return;
    count(COUNTER_SEEN, ticks);

    void *workspace = begin_record(source, task);
    if (!workspace) {
        count(COUNTER_NO_WORKSPACE, ticks);
        return;
    }

    record_in(workspace)->weight = (struct weight){.value = ticks, .events = ticks};
    send_record(workspace, seal_stacks(source, workspace, task));
    workspace_release(workspace);
}

/* Global, so that the verifier goes through it once however the sample went. */
__noinline int note_tick(__u64 event_address, bool is_targets)
{
    const struct perf_event *event = (const struct perf_event *)event_address;
    struct last_tick *last = bpf_map_lookup_elem(&last_ticks, &(__u32){0});

    if (!last)
        return 0;

    const __u64 id = BPF_CORE_READ(event, id); /* changes if the CPU has been offline */

    /*
     * It is not known whose ticks were skipped, so they count if they were next to a target's tick. The
     * exception is throttling before a target ran: an idle CPU is throttled now and then, at any frequency.
     */
    if (id == last->event_id && (last->was_targets || (is_targets && !last->was_throttled)))
        count_skipped_ticks(event, last);
    last->event_id = id;
    last->was_targets = is_targets;
    last->was_throttled = BPF_CORE_READ(event, hw.interrupts) == MAX_INTERRUPTS;
    last->ended_at = bpf_ktime_get_ns();
    return 0;
}

static __always_inline int on_tick(struct stack_source source)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const bool is_wanted = is_target(task);

    if (is_wanted)
        take_sample(source, task);
    note_tick((__u64)event_of(source.context), is_wanted);
    return 0;
}

SEC("perf_event")
int on_sample(void *context)
{
    return on_tick((struct stack_source){.context = context});
}
