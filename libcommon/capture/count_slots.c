#include "capture/count_slots.h"

#include <errno.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/memory.h"
#include "capture/loader.h"

#define IDLE_LIFE (5 * SECOND)
#define QUARANTINE SECOND /* a program that had found the slot, and was preempted, may still add to it */

struct entry {
    struct saved_event event;
    uint32_t slot;
    uint64_t checked_until; /* its frames meant the same up to this event's time */
    bool is_stale;
    uint64_t closed_at; /* 0 while BPF can find it */
    struct weight held; /* that was sent for it, all within a millisecond of `held_time` */
    uint64_t held_time;
};

struct count_slots {
    struct stack_decoder *decoder;
    struct label_reader *labels;
    struct shared_array rules;
    struct shared_array table;
    size_t slot_count;
    uint32_t *owners; /* by slot: the index of its entry, plus 1; or 0 */
    VECTOR(struct entry) entries;
    bool keeps_held;
    uint64_t spare_frames; /* that further entries may hold; a stack without a slot only costs time */
};

struct error *count_slots_configure(struct bpf_object *bpf, uint32_t stacks, struct count_settings *settings)
{
    for (settings->buckets = 1; settings->buckets * TABLE_WAYS < stacks;)
        settings->buckets *= 2;
    if (getrandom(&settings->seed, sizeof(settings->seed), GRND_INSECURE) < 0)
        settings->seed = clock_now();
    if (bpf_map__set_max_entries(bpf_object__find_map_by_name(bpf, "count_slots"), settings->buckets))
        return error_errno(errno, "cannot size the table of counts");
    return NULL;
}

struct error *count_slots_new(const struct bpf_object *bpf, struct stack_decoder *decoder,
                              struct label_reader *labels, struct count_slots **result)
{
    AUTO(count_slots) struct count_slots *slots = calloc(1, sizeof(*slots));

    TRY_ALLOC(slots);
    slots->decoder = decoder;
    slots->labels = labels;
    slots->spare_frames = memory_limit().size / 32 / sizeof(struct frame);
    TRY(shared_array_init(&slots->rules, bpf, "rules"));
    TRY(shared_array_init(&slots->table, bpf, "count_slots"));
    slots->slot_count = slots->table.size / sizeof(struct count_slot);
    TRY_ALLOC(slots->owners = calloc(slots->slot_count, sizeof(*slots->owners)));
    *result = TAKE(slots);
    return NULL;
}

void count_slots_free(struct count_slots *slots)
{
    if (!slots)
        return;
    VECTOR_FOR_EACH (entry, &slots->entries)
        saved_event_deinit(&entry->event);
    free(slots->entries.items);
    free(slots->owners);
    shared_array_deinit(&slots->rules);
    shared_array_deinit(&slots->table);
    free(slots);
}

static struct count_slot *slot_at(const struct count_slots *slots, size_t index)
{
    return (struct count_slot *)slots->table.memory + index;
}

/* False if the key has a slot already, or its bucket is full. */
static bool find_free_slot(const struct count_slots *slots, uint64_t key, uint32_t *index)
{
    const uint32_t first = (uint32_t)(key * TABLE_WAYS % slots->slot_count);
    bool found = false;

    for (uint32_t i = first; i < first + TABLE_WAYS; i++) {
        if (slot_at(slots, i)->key == key)
            return false;
        if (!slots->owners[i]) {
            *index = i;
            found = true;
        }
    }
    return found;
}

/* Nothing is ever removed: the rules of a process that has gone are never asked for, and get pushed out. */
static void put_rule(struct rule_bucket *buckets, uint64_t key, union walk_rule rule)
{
    struct rule_bucket *bucket = &buckets[key % RULE_BUCKETS];
    size_t way = 0;

    while (way < TABLE_WAYS && bucket->ways[way].bits &&
           (bucket->ways[way].check ^ bucket->ways[way].bits) != key)
        way++;
    /* At random, or two hot rules would push each other out for ever. */
    if (way == TABLE_WAYS)
        way = key_mix(key, clock_now()) % TABLE_WAYS;
    __atomic_store_n(&bucket->ways[way].bits, rule.bits, __ATOMIC_RELAXED);
    __atomic_store_n(&bucket->ways[way].check, key ^ rule.bits, __ATOMIC_RELAXED);
}

/* Caches the rules for bpf/lib/rule_walk.h. Returns the key that BPF will give such events from now on, or 0
 * if it cannot follow all of the steps. */
static uint64_t teach_rules(struct rule_bucket *buckets, const struct stack_section *stacks,
                            const struct walk_rules *steps)
{
    uint64_t key = stacks->key;

    VECTOR_FOR_EACH (step, steps)
        if (step->rule.base == WALK_IMPOSSIBLE)
            return 0;
    for (uint32_t depth = 0; depth < steps->count; depth++) {
        const uint64_t address = steps->items[depth].address;

        put_rule(buckets, rule_key(stacks->space_key, address, depth), steps->items[depth].rule);
        key = key_mix(key, address);
    }
    return key;
}

struct error *count_slots_learn(struct count_slots *slots, const struct stack_section *stacks,
                                const struct sample *sample, const struct walk_rules *steps)
{
    const uint64_t key = stacks->key ? teach_rules(slots->rules.memory, stacks, steps) : 0;
    const uint64_t time = sample->labels.header->time;
    const struct stack *stack = sample->stack;
    uint32_t index;

    if (!key || stack->frames.count > slots->spare_frames || !find_free_slot(slots, key, &index))
        return NULL;
    TRY_ALLOC(VECTOR_PUSH(&slots->entries, (struct entry){.slot = index, .checked_until = time}));
    TRY(saved_event_set(&slots->entries.items[slots->entries.count - 1].event, sample));
    slots->spare_frames -= stack->frames.count;
    slots->owners[index] = (uint32_t)slots->entries.count;
    *slot_at(slots, index) = (struct count_slot){.last_time = time};
    __atomic_store_n(&slot_at(slots, index)->key, key, __ATOMIC_RELEASE);
    return NULL;
}

/* BPF does not see one library take another's place, and the same addresses may then come up again. */
static struct error *check_frames(const struct count_slots *slots, struct entry *entry, uint64_t until)
{
    struct saved_event *event = &entry->event;
    const struct address_space *space;

    if (until <= entry->checked_until || event->stack.frames.count == event->stack.kernel_count)
        return NULL;
    TRY(stack_decoder_address_space(slots->decoder, event->header.pid, until, &space));
    TRY(stack_decoder_name_generated(slots->decoder, event->header.pid, space,
                                     (struct time_span){entry->checked_until, until}, &event->stack));
    entry->checked_until = until;
    for (size_t i = event->stack.kernel_count; i < event->stack.frames.count; i++)
        entry->is_stale |=
            event->stack.frames.items[i].kind != FRAME_NAMED &&
            !address_space_still_has(space, &event->stack.frames.items[i], event->header.time, until);
    return NULL;
}

/* Hands over the weight that the entry holds. */
static struct error *hand_over(struct count_slots *slots, struct entry *entry, struct pipeline *pipeline)
{
    const uint64_t until = __atomic_load_n(&slot_at(slots, entry->slot)->last_time, __ATOMIC_SEQ_CST);
    const struct weight weight = entry->held;

    entry->held = (struct weight){0};
    TRY(check_frames(slots, entry, until));
    if (entry->is_stale) /* so the weight may be another stack's */
        pipeline_lose(pipeline, LOSS_CODE_REPLACED, weight.value);
    if (entry->is_stale || (!weight.value && !weight.events))
        return NULL;

    struct saved_event *event = &entry->event;
    struct event_header header = event->header;
    struct sample sample = {.labels.header = &header, .stack = &event->stack, .weight = weight};
    header.time = entry->held_time ?: header.time;
    TRY(label_reader_reuse(slots->labels, &event->header, until, &event->labels, &sample.labels.set));
    return pipeline_add(pipeline, &sample);
}

struct error *count_slots_add(struct count_slots *slots, const struct event_record *record,
                              struct pipeline *pipeline)
{
    if (!slots || record->owner >= slots->slot_count || !slots->owners[record->owner])
        return error_new("BPF added to a count slot that is not in use");

    struct entry *entry = &slots->entries.items[slots->owners[record->owner] - 1];
    __atomic_fetch_sub(&slot_at(slots, entry->slot)->refs, 1, __ATOMIC_SEQ_CST);
    /* Two waits are never joined, since the time between them would be lost. */
    if ((entry->held.value || entry->held.events) &&
        (entry->held.until || record->header.time / MILLISECOND != entry->held_time / MILLISECOND))
        TRY(hand_over(slots, entry, pipeline));
    weight_add(&entry->held, &record->weight);
    entry->held_time = record->header.time;
    return NULL;
}

static struct error *collect_one(struct count_slots *slots, struct entry *entry, struct pipeline *pipeline)
{
    struct count_slot *slot = slot_at(slots, entry->slot);
    struct weight weight = {0};

    /* In the opposite order to BPF's writes, so that the time is no older than what was taken. */
    weight.throttled = __atomic_exchange_n(&slot->weight.throttled, 0, __ATOMIC_SEQ_CST);
    weight.queued = __atomic_exchange_n(&slot->weight.queued, 0, __ATOMIC_SEQ_CST);
    weight.value =
        __atomic_exchange_n(&slot->weight.value, 0, __ATOMIC_SEQ_CST) + weight.queued + weight.throttled;
    weight.events = __atomic_exchange_n(&slot->weight.events, 0, __ATOMIC_SEQ_CST);
    if (weight.value || weight.events) {
        weight.min = __atomic_exchange_n(&slot->weight.min, 0, __ATOMIC_SEQ_CST);
        weight.max = __atomic_exchange_n(&slot->weight.max, 0, __ATOMIC_SEQ_CST);
        weight_add(&entry->held, &weight);
    }
    return hand_over(slots, entry, pipeline);
}

struct error *count_slots_collect(struct count_slots *slots, struct pipeline *pipeline)
{
    const uint64_t now = clock_now();

    for (size_t i = slots->entries.count; i-- > 0;) {
        struct entry *entry = &slots->entries.items[i];
        struct count_slot *slot = slot_at(slots, entry->slot);
        const bool is_done = entry->closed_at && now > entry->closed_at + QUARANTINE &&
                             !__atomic_load_n(&slot->refs, __ATOMIC_SEQ_CST);
        const bool is_idle = now > slot->last_time + IDLE_LIFE && !(slots->keeps_held && slot->refs);

        TRY(collect_one(slots, entry, pipeline));
        if (is_done) {
            slots->owners[slots->entries.items[slots->entries.count - 1].slot] = (uint32_t)i + 1;
            slots->owners[entry->slot] = 0;
            slots->spare_frames += entry->event.stack.frames.count;
            saved_event_deinit(&entry->event);
            *entry = slots->entries.items[--slots->entries.count];
        } else if (!entry->closed_at && (entry->is_stale || is_idle)) {
            __atomic_store_n(&slot->key, 0, __ATOMIC_SEQ_CST);
            entry->closed_at = clock_now();
        }
    }
    return NULL;
}

void count_slots_keep_held(struct count_slots *slots)
{
    slots->keeps_held = true;
}

const struct saved_event *count_slots_event(const struct count_slots *slots, uint64_t index)
{
    if (index >= slots->slot_count || !slots->owners[index])
        return NULL;

    const struct entry *entry = &slots->entries.items[slots->owners[index] - 1];
    return entry->is_stale ? NULL : &entry->event;
}

void count_slots_visit(const struct count_slots *slots, struct frame_visitor visitor)
{
    VECTOR_FOR_EACH (entry, &slots->entries)
        saved_stack_visit(&entry->event.stack, visitor);
}
