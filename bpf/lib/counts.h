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

/* An anchor says where an event went, so that more can be added to it without its stack. */
enum {
    NO_ANCHOR,
    ANCHOR_LOST,
    ANCHOR_KEPT, /* by user space */
    ANCHOR_CELL, /* plus its number */
};

struct charge {
    struct weight weight;
    enum wait_state state;
    bool wants_anchor;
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
            return ANCHOR_CELL + index * TABLE_WAYS + way;
    return NO_ANCHOR;
}

static __always_inline struct count_cell *cell_at(__u64 anchor)
{
    struct count_bucket *bucket =
        bpf_map_lookup_elem(&cells, &(__u32){(__u32)(anchor - ANCHOR_CELL) / TABLE_WAYS});

    if (!bucket)
        return NULL;
    OPAQUE(bucket);
    return &bucket->ways[(anchor - ANCHOR_CELL) % TABLE_WAYS];
}

/* The extremes are not kept atomically, since only waits have them and a wait's cell has one thread. */
static __always_inline void add_to_cell(struct count_cell *cell, const struct weight *weight)
{
    weight_widen(&cell->weight, weight);
    __sync_fetch_and_add(&cell->weight.events, weight->events);
    __sync_fetch_and_add(&cell->weight.value, weight->value);
    count(COUNTER_IN_CELLS, weight->value);
}

static __always_inline __u64 mix_name(__u64 key, const char *name)
{
    const __u64 *words = (const __u64 *)name;

    return key_mix(key_mix(key, words[0]), words[1]);
}

struct annex_hash {
    struct annex *annex;
};

static long mix_annex_word(__u32 turn, struct annex_hash *hash)
{
    __u64 position = turn * sizeof(__u64);

    OPAQUE(position);
    if (position > sizeof(hash->annex->bytes) - sizeof(__u64))
        return 1;
    hash->annex->key = key_mix(hash->annex->key, *(const __u64 *)&hash->annex->bytes[position]);
    return 0;
}

static __always_inline __u64 mix_annex(__u64 key, struct annex *annex)
{
    annex->key = key;
    bpf_loop((__u32)annex->size / sizeof(__u64), mix_annex_word, &(struct annex_hash){annex}, 0);
    return annex->key;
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

static __always_inline __u64 try_cell(struct scratch_slot *slot, const struct charge *charge)
{
    const struct stack_record *record = &slot->record;
    const __u64 anchor = find_cell(
        !BY_FRAME_POINTER && record->user_kind == USER_STACK_COPY ? walk_user_stack(slot) : record->key);
    struct count_cell *cell = anchor ? cell_at(anchor) : NULL;

    if (!cell)
        return NO_ANCHOR;
    if (record->charge.header.time > cell->last_time)
        cell->last_time = record->charge.header.time;
    if (charge->wants_anchor)
        __sync_fetch_and_add(&cell->anchors, 1);
    add_to_cell(cell, &charge->weight);
    return anchor;
}

/* Finishes what begin_record() returned. The anchor is good only if it was wanted, and must then be used. */
static __always_inline __u64 charge_stacks(struct stack_source source, void *workspace,
                                           const struct task_struct *task, const struct charge *charge)
{
    count(COUNTER_SEEN, charge->weight.value);
    if (!workspace) {
        count(COUNTER_NO_SLOT, charge->weight.value);
        return ANCHOR_LOST;
    }

    struct scratch_slot *slot = slot_in(workspace);
    struct stack_record *record = &slot->record;
    __u64 anchor = NO_ANCHOR;

    record->charge.header.state = charge->state;
    record->key = 0;
    if (!source.of_other_task && !charge->must_be_sent) {
        set_keys(slot, task);
        if (HAS_ANNEX)
            record->key = mix_annex(record->key, annex_in(workspace));
        anchor = try_cell(slot, charge);
    }
    if (!anchor) {
        record->charge.weight = charge->weight;
        record->charge.owner = (__u64)task;
        record->charge.kind = charge->wants_anchor ? CHARGE_AND_KEEP : CHARGE_STACK;
        anchor = send_with_annex(workspace, record, seal_stacks(source, slot), charge->weight.value)
                     ? ANCHOR_KEPT
                     : ANCHOR_LOST;
    }
    workspace_release(workspace);
    return anchor;
}

/* Adds a record's weight, which may be 0, where an earlier event of its thread and state went.
 * That uses up the anchor. */
__noinline int charge_anchor(__u64 anchor, struct charge_record *record)
{
    if (!record)
        return 0;

    struct count_cell *cell = anchor >= ANCHOR_CELL ? cell_at(anchor) : NULL;
    const struct weight *weight = &record->weight;

    count(COUNTER_SEEN, weight->value);
    if (cell) {
        add_to_cell(cell, weight);
        __sync_fetch_and_sub(&cell->anchors, 1);
    } else if (anchor != ANCHOR_KEPT) {
        count(COUNTER_BUFFER_FULL, weight->value);
    } else if (weight->value || weight->events) {
        send(record, sizeof(*record), weight->value);
    }
    return 0;
}
