/* Getting a record to user space, or counting why it did not get there. */
#pragma once

#include "bpf/lib/targets.h"

/* User space sizes this and the workspaces by CPU count, event rate and --max-stack-size. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, ARCH_PAGE_SIZE);
} events SEC(".maps");

/* A plain array, because a per-CPU value holds at most 32 KiB. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct stack_section));
} scratch SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, COUNTER_COUNT);
    __type(key, __u32);
    __type(value, __u64);
} counters SEC(".maps");

static __always_inline void count(enum counter counter, __u64 amount)
{
    __u64 *value = bpf_map_lookup_elem(&counters, &counter);

    /* Atomic though per CPU: an interrupt or a preemption can start another of our programs. */
    if (value)
        __sync_fetch_and_add(value, amount);
}

/* Adds to one of the counters that the tool declares in its sample type. */
static __always_inline void count_own(__u32 index, __u64 amount)
{
    count(COUNTER_TOOL + index, amount);
}

static __always_inline void *try_workspace(__u32 index)
{
    __u64 *busy = bpf_map_lookup_elem(&scratch, &index);

    return busy && __sync_val_compare_and_swap(busy, 0, index + 1ULL) == 0 ? busy : NULL;
}

static long try_spare(__u32 turn, __u64 *taken)
{
    const __u32 index = settings.channel.cpu_workspaces + turn;

    *taken = try_workspace(index) ? index : 0;
    return *taken != 0;
}

/* Takes this CPU's workspace or, if a program that was preempted still holds that, a spare.
 * NULL if all are taken. */
static __always_inline void *workspace_claim(void)
{
    void *own = try_workspace(bpf_get_smp_processor_id());
    __u64 spare = 0;

    if (own || !settings.channel.spare_workspaces)
        return own;
    bpf_loop(settings.channel.spare_workspaces, try_spare, &spare, 0);
    return spare ? bpf_map_lookup_elem(&scratch, &(__u32){(__u32)spare}) : NULL;
}

static __always_inline void workspace_release(void *workspace)
{
    __sync_lock_test_and_set((__u64 *)workspace, 0);
}

static __always_inline struct event_record *record_in(void *workspace)
{
    return (struct event_record *)((char *)workspace + settings.channel.record_offset);
}

static __always_inline struct stack_section *stacks_in(void *workspace)
{
    return (struct stack_section *)((char *)workspace + settings.channel.stacks_offset);
}

/* A global function cannot be given a workspace, whose size varies, so it is given the number of one. */
static __always_inline __u32 workspace_number(const struct stack_section *stacks)
{
    return (__u32)(*(const __u64 *)((const char *)stacks - settings.channel.stacks_offset) - 1);
}

static __always_inline struct trailer *trailer_in(void *workspace)
{
    return (struct trailer *)((char *)workspace + settings.channel.trailer_offset);
}

static __always_inline void describe_event(struct event_header *header, const struct task_struct *task)
{
    header->time = bpf_ktime_get_ns();
    header->pid = task_pid(task);
    header->tid = task_tid(task);
    header->cpu = task->thread_info.cpu;
    /* The kernel pads names with zeros. One that is being changed may lack its NUL. */
    bpf_probe_read_kernel(header->comm, NAME_SIZE - 1, task->group_leader->comm);
    bpf_probe_read_kernel(header->thread_name, NAME_SIZE - 1, task->comm);
}

/* So that a rare event is printed at once, and a flood costs no wake-up for each. */
static __always_inline bool is_time_to_wake(const struct event_header *header)
{
    struct target_state *state = settings.channel.wake_interval ? shared_state() : NULL;

    if (!state || header->time < state->woken_at + settings.channel.wake_interval)
        return false;
    state->woken_at = header->time;
    return true;
}

/*
 * Counts the record's value as sent or as lost. User space reads on a timer, so a wake-up is spent only when
 * the buffer starts to fill.
 */
static __always_inline bool send(struct event_record *record, __u64 size, bool is_urgent)
{
    const __u64 waiting = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA);
    /* Wakes only on crossing a multiple of the threshold: a wake-up costs more than a record. */
    const bool is_filling = (waiting ^ (waiting + size)) >= settings.channel.wake_threshold;
    const bool wake = is_urgent || is_time_to_wake(&record->header) || is_filling;
    const bool sent =
        !bpf_ringbuf_output(&events, record, size, wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);

    count(sent ? COUNTER_SENT : COUNTER_BUFFER_FULL, record->weight.value);
    return sent;
}

static __always_inline void wake_user_space(void)
{
    void *nothing = bpf_ringbuf_reserve(&events, sizeof(__u64), 0);

    if (nothing)
        bpf_ringbuf_discard(nothing, BPF_RB_FORCE_WAKEUP);
}

/*
 * A CPU that goes offline loses its perf events for good, so user space has to open new ones. The last step
 * of bringing a CPU up is the one that lets it run tasks; perf is ready there by then.
 */
SEC("raw_tp/cpuhp_enter")
int on_hotplug_step(const __u64 *arguments)
{
    const __u32 goal = (__u32)arguments[1], step = (__u32)arguments[2];
    struct target_state *state = shared_state();

    if (!state || step + 1 != goal)
        return 0;
    for (enum per_cpu_events kind = 0; kind < PER_CPU_EVENTS_COUNT; kind++)
        __sync_val_compare_and_swap(&state->hotplug_since[kind], 0, bpf_ktime_get_ns());
    wake_user_space();
    return 0;
}
