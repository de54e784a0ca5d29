/* Adds an event's weight to its stack: in a count slot if user space has given it one, else by sending it. */
#pragma once

#include "bpf/lib/rule_walk.h"
#include "bpf/lib/stacks.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct count_bucket);
} count_slots SEC(".maps");

/* A slot has no room for a waker. */
#ifdef TAKES_WAKERS
#define USES_SLOTS false
#else
#define USES_SLOTS true
#endif

struct weighed_event {
    struct weight weight;
    enum wait_state state;
    bool wants_ref;
    bool must_be_sent;
};

struct addresses {
    __u64 each[MAX_KERNEL_FRAMES];
};

/* These two are global, so that the verifier goes through their loops once. */
__noinline __u64 mix_addresses(__u64 key, const struct addresses *addresses, __u64 count)
{
    for (__u64 i = 0; addresses && i < MAX_KERNEL_FRAMES && i < count; i++)
        key = key_mix(key, addresses->each[i]);
    return key_mix(key, count);
}

__noinline __u64 find_slot(__u64 key)
{
    const __u32 index = (__u32)key & (settings.count.buckets - 1);
    const struct count_bucket *bucket = bpf_map_lookup_elem(&count_slots, &index);

    for (__u32 way = 0; key && bucket && way < TABLE_WAYS; way++)
        if (bucket->ways[way].key == key)
            return REF_SLOT + index * TABLE_WAYS + way;
    return NO_REF;
}

static __always_inline struct count_slot *slot_at(__u64 ref)
{
    struct count_bucket *bucket =
        bpf_map_lookup_elem(&count_slots, &(__u32){(__u32)(ref - REF_SLOT) / TABLE_WAYS});

    if (!bucket)
        return NULL;
    OPAQUE(bucket);
    return &bucket->ways[(ref - REF_SLOT) % TABLE_WAYS];
}

/* The minimum and maximum are not kept atomically, since only waits have them and a wait's slot has one
 * thread. */
static __always_inline void add_to_slot(struct count_slot *slot, const struct weight *weight)
{
    weight_widen(&slot->weight, weight);
    __sync_fetch_and_add(&slot->weight.events, weight->events);
    __sync_fetch_and_add(&slot->weight.value, weight->value - weight->queued - weight->throttled);
    if (weight->queued)
        __sync_fetch_and_add(&slot->weight.queued, weight->queued);
    if (weight->throttled)
        __sync_fetch_and_add(&slot->weight.throttled, weight->throttled);
    count(COUNTER_IN_KERNEL, weight->value);
}

static __always_inline void send_to_slot(struct count_slot *slot, __u64 ref, struct event_record *record)
{
    record->type = RECORD_SLOT_WEIGHT;
    record->owner = ref - REF_SLOT;
    __sync_fetch_and_add(&slot->refs, 1);
    if (!send(record, sizeof(*record), false))
        __sync_fetch_and_sub(&slot->refs, 1);
}

static __always_inline __u64 mix_name(__u64 key, const char *name)
{
    const __u64 *words = (const __u64 *)name;

    return key_mix(key_mix(key, words[0]), words[1]);
}

struct trailer_hash {
    struct trailer *trailer;
};

static long mix_trailer_word(__u32 turn, struct trailer_hash *hash)
{
    __u64 position = turn * sizeof(__u64);

    OPAQUE(position);
    if (position > sizeof(hash->trailer->bytes) - sizeof(__u64))
        return 1;
    hash->trailer->key = key_mix(hash->trailer->key, *(const __u64 *)&hash->trailer->bytes[position]);
    return 0;
}

static __always_inline __u64 mix_trailer(__u64 key, struct trailer *trailer)
{
    trailer->key = key;
    bpf_loop((__u32)trailer->size / sizeof(__u64), mix_trailer_word, &(struct trailer_hash){trailer}, 0);
    return trailer->key;
}

static __always_inline void set_keys(struct stack_section *stacks, const struct event_header *header,
                                     const struct task_struct *task)
{
    const struct frame_chain *chain = (const struct frame_chain *)stacks->stack_bytes;
    const struct target_state *state = shared_state();
    __u64 key = key_mix(key_mix(settings.count.seed, header->pid), task->group_leader->start_time);

    stacks->space_key = key = key_mix(key, task->self_exec_id);
    key = key_mix(key, state ? state->mapping_epochs[header->pid % MAPPING_EPOCHS] : 0);
    key = key_mix(key, (__u64)(settings.count.by_thread ? header->tid : 0) << 32 |
                           (settings.count.by_cpu ? header->cpu : 0));
    key = key_mix(key, (__u64)header->state << 32 | stacks->user_kind);
    key = mix_name(mix_name(key, header->comm), header->thread_name);
    key = key_mix(key, (__u64)stacks->kernel_size);
    key = mix_addresses(key, (const struct addresses *)stacks->kernel,
                        stacks->kernel_size > 0 ? (__u64)stacks->kernel_size / sizeof(__u64) : 0);
    if (BY_FRAME_POINTER && stacks->user_kind == USER_STACK_CHAIN)
        key = mix_addresses(key_mix(key, chain->missed_caller ^ chain->has_gap),
                            (const struct addresses *)chain->addresses, chain->count);
    else if (stacks->user_kind == USER_STACK_32_BIT)
        key = key_mix(key, stacks->user.registers.value[REGISTER_PC]);
    stacks->key = key;
}

static __always_inline __u64 try_slot(struct stack_section *stacks, struct event_record *record,
                                      const struct weighed_event *event)
{
    const __u64 ref = find_slot(!BY_FRAME_POINTER && stacks->user_kind == USER_STACK_COPY
                                    ? walk_user_stack(workspace_number(stacks))
                                    : stacks->key);
    struct count_slot *slot = ref ? slot_at(ref) : NULL;

    if (!slot)
        return NO_REF;
    if (record->header.time > slot->last_time)
        slot->last_time = record->header.time;
    if (event->wants_ref)
        __sync_fetch_and_add(&slot->refs, 1);
    if (settings.count.timed) {
        record->weight = event->weight;
        send_to_slot(slot, ref, record);
    } else {
        add_to_slot(slot, &event->weight);
    }
    return ref;
}

/* Adds the event to the slot of the workspace's stacks and labels. Returns its ref, or NO_REF if there is
 * none. */
static __always_inline __u64 find_own_slot(void *workspace, const struct task_struct *task,
                                           const struct weighed_event *event)
{
    struct stack_section *stacks = stacks_in(workspace);

    set_keys(stacks, &record_in(workspace)->header, task);
    if (HAS_TRAILER)
        stacks->key = mix_trailer(stacks->key, trailer_in(workspace));
    return try_slot(stacks, record_in(workspace), event);
}

/* Counts or sends the record from begin_record(), and releases its workspace. The ref that it returns is
 * valid only with `wants_ref`, and must then be passed to add_by_ref(). */
static __always_inline __u64 count_stacks(struct stack_source source, void *workspace,
                                          const struct task_struct *task, const struct weighed_event *event)
{
    count(COUNTER_SEEN, event->weight.value);
    if (!workspace) {
        count(COUNTER_NO_WORKSPACE, event->weight.value);
        return REF_LOST;
    }

    struct event_record *record = record_in(workspace);
    struct stack_section *stacks = stacks_in(workspace);
    __u64 ref = NO_REF;

    record->header.state = event->state;
    stacks->key = 0;
    if (USES_SLOTS && !source.of_other_task && !event->must_be_sent)
        ref = find_own_slot(workspace, task, event);
    if (!ref) {
        record->type = event->wants_ref ? RECORD_EVENT_TO_SAVE : RECORD_EVENT;
        record->weight = event->weight;
        record->owner = (__u64)task;
        ref = send_record(workspace, seal_stacks(source, workspace, task)) ? REF_SAVED : REF_LOST;
    }
    workspace_release(workspace);
    return ref;
}

/* Adds the weight of a record without stacks, which may be 0, to the event that `ref` is for. Releases the
 * ref. */
__noinline int add_by_ref(__u64 ref, struct event_record *record)
{
    if (!record)
        return 0;

    struct count_slot *slot = ref >= REF_SLOT ? slot_at(ref) : NULL;
    const struct weight *weight = &record->weight;

    count(COUNTER_SEEN, weight->value);
    if (slot) {
        if (settings.count.timed)
            send_to_slot(slot, ref, record);
        else
            add_to_slot(slot, weight);
        __sync_fetch_and_sub(&slot->refs, 1);
    } else if (ref != REF_SAVED) {
        count(COUNTER_BUFFER_FULL, weight->value);
    } else if (weight->value || weight->events) {
        send(record, sizeof(*record), false);
    }
    return 0;
}
