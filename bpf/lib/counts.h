/* Adds an event's weight to its stack: in a cell if user space has given it one, else by sending it. */
#pragma once

#include "bpf/lib/rule_walk.h"
#include "bpf/lib/stacks.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct count_bucket);
} cells SEC(".maps");

/* A ref says where an event went, so that more can be added to it without its stack. */
enum {
    NO_REF,
    REF_LOST,
    REF_SAVED, /* by user space */
    REF_SLOT,  /* plus its number */
};

struct value {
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

__noinline __u64 find_cell(__u64 key)
{
    const __u32 index = (__u32)key & (settings.count.buckets - 1);
    const struct count_bucket *bucket = bpf_map_lookup_elem(&cells, &index);

    for (__u32 way = 0; key && bucket && way < TABLE_WAYS; way++)
        if (bucket->ways[way].key == key)
            return REF_SLOT + index * TABLE_WAYS + way;
    return NO_REF;
}

static __always_inline struct count_slot *cell_at(__u64 ref)
{
    struct count_bucket *bucket = bpf_map_lookup_elem(&cells, &(__u32){(__u32)(ref - REF_SLOT) / TABLE_WAYS});

    if (!bucket)
        return NULL;
    OPAQUE(bucket);
    return &bucket->ways[(ref - REF_SLOT) % TABLE_WAYS];
}

/* The extremes are not kept atomically, since only waits have them and a wait's cell has one thread. */
static __always_inline void add_to_cell(struct count_slot *cell, const struct weight *weight)
{
    weight_widen(&cell->weight, weight);
    __sync_fetch_and_add(&cell->weight.events, weight->events);
    __sync_fetch_and_add(&cell->weight.value, weight->value);
    count(COUNTER_IN_KERNEL, weight->value);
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

static __always_inline void set_keys(struct scratch_slot *slot, const struct task_struct *task)
{
    struct stack_record *record = &slot->record;
    const struct event_header *header = &record->charge.header;
    const struct frame_chain *chain = (const struct frame_chain *)slot->stack_bytes;
    const struct target_state *state = shared_state();
    __u64 key = key_mix(key_mix(settings.count.seed, header->pid), task->group_leader->start_time);

    record->space_key = key = key_mix(key, task->self_exec_id);
    key = key_mix(key, state ? state->mapping_epochs[header->pid % MAPPING_EPOCHS] : 0);
    key = key_mix(key, (__u64)(settings.count.by_thread ? header->tid : 0) << 32 |
                           (settings.count.by_cpu ? header->cpu : 0));
    key = key_mix(key, (__u64)header->state << 32 | record->user_kind);
    key = mix_name(mix_name(key, header->comm), header->thread_name);
    key = key_mix(key, (__u64)record->kernel_size);
    key = mix_addresses(key, (const struct addresses *)record->kernel,
                        record->kernel_size > 0 ? (__u64)record->kernel_size / sizeof(__u64) : 0);
    if (BY_FRAME_POINTER && record->user_kind == USER_STACK_CHAIN)
        key = mix_addresses(key_mix(key, chain->missed_caller ^ chain->has_gap),
                            (const struct addresses *)chain->addresses, chain->count);
    else if (record->user_kind == USER_STACK_32_BIT)
        key = key_mix(key, record->user.registers.value[REGISTER_PC]);
    record->key = key;
}

static __always_inline __u64 try_cell(struct scratch_slot *slot, const struct value *charge)
{
    const struct stack_record *record = &slot->record;
    const __u64 ref = find_cell(
        !BY_FRAME_POINTER && record->user_kind == USER_STACK_COPY ? walk_user_stack(slot) : record->key);
    struct count_slot *cell = ref ? cell_at(ref) : NULL;

    if (!cell)
        return NO_REF;
    if (record->charge.header.time > cell->last_time)
        cell->last_time = record->charge.header.time;
    if (charge->wants_ref)
        __sync_fetch_and_add(&cell->refs, 1);
    add_to_cell(cell, &charge->weight);
    return ref;
}

/* Finishes what begin_record() returned. The ref is good only if it was wanted, and must then be used. */
static __always_inline __u64 count_stacks(struct stack_source source, void *workspace,
                                          const struct task_struct *task, const struct value *charge)
{
    count(COUNTER_SEEN, charge->weight.value);
    if (!workspace) {
        count(COUNTER_NO_WORKSPACE, charge->weight.value);
        return REF_LOST;
    }

    struct scratch_slot *slot = slot_in(workspace);
    struct stack_record *record = &slot->record;
    __u64 ref = NO_REF;

    record->charge.header.state = charge->state;
    record->key = 0;
    if (!source.of_other_task && !charge->must_be_sent) {
        set_keys(slot, task);
        if (HAS_TRAILER)
            record->key = mix_trailer(record->key, trailer_in(workspace));
        ref = try_cell(slot, charge);
    }
    if (!ref) {
        record->charge.weight = charge->weight;
        record->charge.owner = (__u64)task;
        record->charge.kind = charge->wants_ref ? CHARGE_AND_KEEP : CHARGE_STACK;
        ref = send_with_trailer(workspace, record, seal_stacks(source, slot), charge->weight.value)
                  ? REF_SAVED
                  : REF_LOST;
    }
    workspace_release(workspace);
    return ref;
}

/* Adds a record's weight, which may be 0, where an earlier event of its thread and state went.
 * That uses up the ref. */
__noinline int add_by_ref(__u64 ref, struct charge_record *record)
{
    if (!record)
        return 0;

    struct count_slot *cell = ref >= REF_SLOT ? cell_at(ref) : NULL;
    const struct weight *weight = &record->weight;

    count(COUNTER_SEEN, weight->value);
    if (cell) {
        add_to_cell(cell, weight);
        __sync_fetch_and_sub(&cell->refs, 1);
    } else if (ref != REF_SAVED) {
        count(COUNTER_BUFFER_FULL, weight->value);
    } else if (weight->value || weight->events) {
        send(record, sizeof(*record), weight->value);
    }
    return 0;
}
