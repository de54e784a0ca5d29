/* Keeps the start of each call until it ends. One that never does stays counted as unfinished. */
#pragma once

#include "bpf/abi/timed_calls.h"
#include "bpf/probe/calls.h"
#include "bpf/probe/dropped_returns.h"

/* In `pair`: the key stands for no call, but for a tail jump that has not landed yet. */
#define JUMP_UNDER_WAY (1U << 31)

struct pending_call {
    __u64 start;
    __u64 caller;
#ifdef KEEPS_ARGUMENTS
    __u64 arguments[CALL_ARGUMENTS];
#endif
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, struct call);
    __type(value, struct pending_call);
} entries SEC(".maps");

/* A return instruction that tail calls lead to also ends calls whose entries have no probe. */
static __always_inline __u64 caller_of(const struct hit *hit)
{
    return hit->hook == BY_UPROBE && hit->site->has_exits ? arch_return_address(hit->context) : 0;
}

/* False if it takes the place of a call that never ended. */
static __always_inline bool begin_call(const struct hit *hit, const struct call *call,
                                       struct pending_call *pending)
{
    count_own(CALLS_UNFINISHED, 1);
    pending->caller = caller_of(hit);
    pending->start = bpf_ktime_get_ns();
    if (!bpf_map_update_elem(&entries, call, pending, BPF_NOEXIST))
        return true;
    bpf_map_update_elem(&entries, call, pending, BPF_ANY);
    return false;
}

/* False if its entry was not seen. */
static __always_inline bool end_call(const struct hit *hit, const struct call *call,
                                     struct pending_call *pending)
{
    const struct pending_call *found = bpf_map_lookup_elem(&entries, call);

    if (!found || found->caller != caller_of(hit))
        return false;
    *pending = *found;
    /* Otherwise it has just been evicted, and the copy may be of another. */
    if (bpf_map_delete_elem(&entries, call))
        return false;
    count_own(CALLS_UNFINISHED, -1ULL);
    return true;
}

/*
 * A function that is entered other than by a tail jump starts a new call, so one that is pending in its frame
 * was left midway. Returns whether such a call was dropped.
 */
static __always_inline bool follow_tail_call(const struct hit *hit, const struct call *call,
                                             const struct pending_call *any_value)
{
    struct call jump = *call;

    jump.pair |= JUMP_UNDER_WAY;

    const bool is_dropped = hit->site->is_tail_target && bpf_map_delete_elem(&entries, &jump) &&
                            !bpf_map_delete_elem(&entries, call);
    if (hit->site->is_tail_jump)
        bpf_map_update_elem(&entries, &jump, any_value, BPF_ANY);
    return is_dropped;
}

/* Returns the workspace's tool section, cleared. */
static __always_inline struct call_section *begin_call_section(void *workspace, enum call_record_kind kind,
                                                               __u64 value)
{
    struct event_record *record = record_in(workspace);
    struct call_section *own = (void *)(record + 1);

    record->weight = (struct weight){.value = value, .events = 1};
    *own = (struct call_section){.section = {TAG_TOOL, sizeof(*own) - sizeof(own->section)}, .kind = kind};
    return own;
}
