/* Keeps each outstanding allocation with a ref on its stack, which is sent only if it has no count slot. */
#pragma once

#include "bpf/abi/allocations.h"
#include "bpf/lib/counts.h"

const volatile struct allocation_settings allocation_settings;

/* Mappings are kept apart, since any part of one can be given back and so they have to be searched. */
struct allocation_table {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 16384);
    __type(key, struct allocation_key);
    __type(value, struct allocation);
} allocations SEC(".maps"), mappings SEC(".maps");

__u64 saved_stacks;

/* Sets the weight of an allocation, or returns false if it is left out. One that is sampled counts for the
 * inverse of its chance, so that sums are unbiased. */
static __always_inline bool weigh(struct allocation *allocation, __u64 size, __u32 period)
{
    const __u32 rate = allocation_settings.sample_rate;

    *allocation = (struct allocation){.size = size, .count = 1};
    if (size < allocation_settings.min_size || size > allocation_settings.max_size ||
        (rate && bpf_get_prandom_u32() % rate))
        return false;
    if (size >= period)
        return true;
    if ((__u64)bpf_get_prandom_u32() * period >> 32 >= size)
        return false;
    allocation->size = period;
    allocation->count = (__u32)((period + bpf_get_prandom_u32() % size) / size);
    return true;
}

/* Returns a ref on the current stacks. */
static __always_inline __u64 hold_stack(struct stack_source source, struct task_struct *task)
{
    void *workspace = allocation_settings.prints_calls ? NULL : begin_record(source, task);

    if (!workspace)
        return REF_LOST;

    struct event_record *record = record_in(workspace);
    __u64 ref = find_own_slot(workspace, task, &(struct weighed_event){.wants_ref = true});

    if (!ref) {
        record->type = RECORD_EVENT_TO_SAVE;
        record->weight = (struct weight){0};
        record->owner = ref = FIRST_SAVED_STACK + __sync_fetch_and_add(&saved_stacks, WAIT_STATE_COUNT);
        if (!send_record(workspace, seal_stacks(source, workspace, task)))
            ref = REF_LOST;
    }
    workspace_release(workspace);
    return ref;
}

__noinline int release_stack(const struct allocation *allocation)
{
    if (!allocation || allocation->is_shared || allocation->stack < REF_SLOT)
        return 0;
    if (allocation->stack < FIRST_SAVED_STACK) {
        struct count_slot *slot = slot_at(allocation->stack);

        if (slot)
            __sync_fetch_and_sub(&slot->refs, 1);
        return 0;
    }

    struct event_record *record = bpf_ringbuf_reserve(&events, sizeof(*record), 0);
    if (record) {
        *record = (struct event_record){.type = RECORD_THREAD_ENDED, .owner = allocation->stack};
        bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    }
    return 0;
}

__noinline int print_call(__u64 address, __u64 size, bool is_free)
{
    /* Linux 6.1 would add this frame to its callers' stack, even where they never call it. */
    if (!allocation_settings.prints_calls)
        return 0;

    void *workspace = workspace_claim();

    count(COUNTER_SEEN, 1);
    if (!workspace) {
        count(COUNTER_NO_WORKSPACE, 1);
        return 0;
    }

    struct event_record *record = record_in(workspace);
    struct allocation_section *own = (struct allocation_section *)(record + 1);

    __builtin_memset(record, 0, sizeof(*record)); /* a literal would be built on the stack */
    record->weight = ONE_EVENT;
    describe_event(&record->header, bpf_get_current_task_btf());
    *own =
        (struct allocation_section){{TAG_TOOL, sizeof(*own) - sizeof(own->section)}, address, size, is_free};
    send(record, sizeof(*record) + sizeof(*own), false);
    workspace_release(workspace);
    return 0;
}

/* Moves an allocation out of the table, if it is there. */
static __always_inline bool take_out(void *table, const struct allocation_key *key, struct allocation *taken)
{
    const struct allocation *found = bpf_map_lookup_elem(table, key);

    if (!found)
        return false;
    *taken = *found;
    if (allocation_settings.prints_calls && is_target(bpf_get_current_task_btf()))
        print_call(key->address, taken->size, true);
    return !bpf_map_delete_elem(table, key);
}

__noinline int note_free(__u64 space, __u64 address)
{
    struct allocation taken;

    if (take_out(&allocations, &(struct allocation_key){space, address}, &taken))
        release_stack(&taken);
    return 0;
}

static __always_inline void put(void *table, const struct allocation_key *key,
                                const struct allocation *allocation)
{
    /* Linux 6.1 takes no value from a global function's argument. */
    const struct allocation copy = *allocation;

    if (!bpf_map_update_elem(table, key, &copy, BPF_ANY))
        return;
    if (!allocation_settings.prints_calls)
        count_own(ALLOCATIONS_TABLE_FULL, allocation->size);
    release_stack(allocation);
}

/* It replaces any at that address, whose free must have gone unseen. */
static __always_inline void note_allocation(void *table, __u64 space, __u64 address,
                                            struct allocation *allocation)
{
    const struct allocation_key key = {space, address};
    const struct allocation *stale = bpf_map_lookup_elem(table, &key);

    if (stale) {
        const struct allocation copy = *stale;

        if (!bpf_map_delete_elem(table, &key))
            release_stack(&copy);
    }
    allocation->time = bpf_ktime_get_ns();
    if (allocation_settings.prints_calls)
        print_call(address, allocation->size, false);
    put(table, &key, allocation);
}

struct unmapping {
    struct allocation_key start;
    __u64 end;
    __u64 time; /* later mappings are of addresses that it has freed, and stay */
};

static long cut_mapping(void *table, const struct allocation_key *key, struct allocation *mapping,
                        const struct unmapping *hole)
{
    const __u64 start = key->address, end = start + mapping->size;

    if (key->space != hole->start.space || start >= hole->end || end <= hole->start.address ||
        mapping->time > hole->time)
        return 0;
    mapping->is_shared = true;

    struct allocation rest = *mapping;
    if (start < hole->start.address)
        mapping->size = hole->start.address - start;
    else
        bpf_map_delete_elem(table, key);
    rest.size = end - hole->end;
    if (end > hole->end)
        put(&mappings, &(struct allocation_key){hole->start.space, hole->end}, &rest);
    return 0;
}

static __always_inline __u64 whole_pages(__u64 size)
{
    return (size + ARCH_PAGE_SIZE - 1) & -(__u64)ARCH_PAGE_SIZE;
}

static __always_inline bool take_out_mapping(const struct allocation_key *key, __u64 size, __u64 time,
                                             struct allocation *taken)
{
    const struct allocation *same = bpf_map_lookup_elem(&mappings, key);

    return same && same->size == whole_pages(size) && same->time <= time && take_out(&mappings, key, taken);
}

/* These two are apart, since with print_call() one frame for both is too much stack for Linux 6.1. */
__noinline bool drop_whole_mapping(__u64 space, __u64 address, __u64 size, __u64 time)
{
    struct allocation taken;

    if (!take_out_mapping(&(struct allocation_key){space, address}, size, time, &taken))
        return false;
    release_stack(&taken);
    return true;
}

__noinline int cut_mappings(__u64 space, __u64 address, __u64 size, __u64 time)
{
    struct unmapping hole = {{space, address}, address + whole_pages(size), time};

    if (size && address % ARCH_PAGE_SIZE == 0)
        bpf_for_each_map_elem(&mappings, cut_mapping, &hole, 0);
    return 0;
}

static __always_inline void note_unmapping(__u64 space, __u64 address, __u64 size, __u64 time)
{
    if (!drop_whole_mapping(space, address, size, time))
        cut_mappings(space, address, size, time);
}
