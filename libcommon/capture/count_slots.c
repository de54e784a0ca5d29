#include "capture/count_slots.h"

#include <errno.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/memory.h"
#include "capture/rule_cache.h"
#include "capture/shared_array.h"

#define IDLE_LIFE (5 * SECOND)
#define QUARANTINE SECOND /* a program that had found the cell, and was preempted, may still add to it */

struct entry {
    struct saved_event event;
    uint32_t cell;
    uint64_t checked_until; /* its frames meant the same up to this event's time */
    bool is_stale;
    uint64_t closed_at; /* 0 while BPF can find it */
};

struct count_slots {
    struct capture *capture;
    struct shared_array rules;
    struct shared_array table;
    size_t cell_count;
    bool *is_taken; /* by cell */
    VECTOR(struct entry) entries;
    uint64_t spare_frames; /* that further entries may hold; a stack without a cell only costs time */
};

struct error *count_slots_configure(struct bpf_object *bpf, uint32_t stacks, struct count_settings *settings)
{
    for (settings->buckets = 1; settings->buckets * TABLE_WAYS < stacks;)
        settings->buckets *= 2;
    if (getrandom(&settings->seed, sizeof(settings->seed), GRND_INSECURE) < 0)
        settings->seed = clock_now();
    if (bpf_map__set_max_entries(bpf_object__find_map_by_name(bpf, "cells"), settings->buckets))
        return error_errno(errno, "cannot size the table of counts");
    return NULL;
}

struct error *count_slots_new(const struct bpf_object *bpf, struct capture *capture,
                              struct count_slots **result)
{
    AUTO(count_slots) struct count_slots *cells = calloc(1, sizeof(*cells));

    TRY_ALLOC(cells);
    cells->capture = capture;
    cells->spare_frames = memory_limit().size / 32 / sizeof(struct frame);
    TRY(shared_array_init(&cells->rules, bpf, "rules"));
    TRY(shared_array_init(&cells->table, bpf, "cells"));
    cells->cell_count = cells->table.size / sizeof(struct count_slot);
    TRY_ALLOC(cells->is_taken = calloc(cells->cell_count, sizeof(*cells->is_taken)));
    *result = TAKE(cells);
    return NULL;
}

void count_slots_free(struct count_slots *cells)
{
    if (!cells)
        return;
    VECTOR_FOR_EACH (entry, &cells->entries)
        saved_event_deinit(&entry->event);
    free(cells->entries.items);
    free(cells->is_taken);
    shared_array_deinit(&cells->rules);
    shared_array_deinit(&cells->table);
    free(cells);
}

static struct count_slot *cell_at(const struct count_slots *cells, size_t index)
{
    return (struct count_slot *)cells->table.memory + index;
}

/* False if the key has a cell already, or its bucket is full. */
static bool find_free_slot(const struct count_slots *cells, uint64_t key, uint32_t *index)
{
    const uint32_t first = (uint32_t)(key * TABLE_WAYS % cells->cell_count);
    bool found = false;

    for (uint32_t i = first; i < first + TABLE_WAYS; i++) {
        if (cell_at(cells, i)->key == key)
            return false;
        if (!cells->is_taken[i]) {
            *index = i;
            found = true;
        }
    }
    return found;
}

struct error *count_slots_learn(struct count_slots *cells, const struct stack_record *record,
                                const struct event_labels *labels, const struct stack *stack,
                                const struct walk_rules *steps)
{
    const uint64_t key = record->key ? rule_cache_teach(cells->rules.memory, record, steps) : 0;
    const uint64_t time = record->charge.header.time;
    uint32_t index;

    if (!key || stack->frames.count > cells->spare_frames || !find_free_slot(cells, key, &index))
        return NULL;
    TRY_ALLOC(VECTOR_PUSH(&cells->entries, (struct entry){.cell = index, .checked_until = time}));
    TRY(saved_event_set(&cells->entries.items[cells->entries.count - 1].event, labels, stack));
    cells->spare_frames -= stack->frames.count;
    cells->is_taken[index] = true;
    *cell_at(cells, index) = (struct count_slot){.last_time = time};
    __atomic_store_n(&cell_at(cells, index)->key, key, __ATOMIC_RELEASE);
    return NULL;
}

/* BPF does not see one library take another's place, and the same addresses may then come up again. */
static struct error *check_frames(const struct count_slots *cells, struct entry *entry, uint64_t until)
{
    struct saved_event *event = &entry->event;
    const struct address_space *space;

    if (until <= entry->checked_until || event->stack.frames.count == event->stack.kernel_count)
        return NULL;
    TRY(capture_name_generated(cells->capture, event->header.pid, entry->checked_until, until,
                               &event->stack));
    entry->checked_until = until;
    TRY(capture_address_space(cells->capture, event->header.pid, until, &space));
    for (size_t i = event->stack.kernel_count; i < event->stack.frames.count; i++)
        entry->is_stale |=
            event->stack.frames.items[i].kind != FRAME_NAMED &&
            !address_space_still_has(space, &event->stack.frames.items[i], event->header.time, until);
    return NULL;
}

static struct error *collect_one(struct count_slots *cells, struct entry *entry, cell_visitor *visit,
                                 void *context)
{
    struct count_slot *cell = cell_at(cells, entry->cell);
    struct weight weight = {0};

    /* In the opposite order to BPF's writes, so that the time is no older than what was taken. */
    weight.value = __atomic_exchange_n(&cell->weight.value, 0, __ATOMIC_SEQ_CST);
    weight.events = __atomic_exchange_n(&cell->weight.events, 0, __ATOMIC_SEQ_CST);
    if (weight.value || weight.events) {
        weight.min = __atomic_exchange_n(&cell->weight.min, 0, __ATOMIC_SEQ_CST);
        weight.max = __atomic_exchange_n(&cell->weight.max, 0, __ATOMIC_SEQ_CST);
    }
    TRY(check_frames(cells, entry, __atomic_load_n(&cell->last_time, __ATOMIC_SEQ_CST)));
    return weight.value || weight.events ? visit(context, entry->is_stale ? NULL : &entry->event, &weight)
                                         : NULL;
}

struct error *count_slots_collect(struct count_slots *cells, cell_visitor *visit, void *context)
{
    const uint64_t now = clock_now();

    for (size_t i = cells->entries.count; i-- > 0;) {
        struct entry *entry = &cells->entries.items[i];
        struct count_slot *cell = cell_at(cells, entry->cell);
        const bool is_done = entry->closed_at && now > entry->closed_at + QUARANTINE &&
                             !__atomic_load_n(&cell->refs, __ATOMIC_SEQ_CST);

        TRY(collect_one(cells, entry, visit, context));
        if (is_done) {
            cells->is_taken[entry->cell] = false;
            cells->spare_frames += entry->event.stack.frames.count;
            saved_event_deinit(&entry->event);
            *entry = cells->entries.items[--cells->entries.count];
        } else if (!entry->closed_at && (entry->is_stale || now > cell->last_time + IDLE_LIFE)) {
            __atomic_store_n(&cell->key, 0, __ATOMIC_SEQ_CST);
            entry->closed_at = clock_now();
        }
    }
    return NULL;
}

void count_slots_mark(const struct count_slots *cells)
{
    VECTOR_FOR_EACH (entry, &cells->entries)
        saved_event_mark(&entry->event);
}
