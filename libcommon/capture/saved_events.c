#include "capture/saved_events.h"

struct error *saved_event_set(struct saved_event *saved, const struct sample *sample)
{
    saved->header = *sample->labels.header;
    label_set_assign(&saved->labels, sample->labels.set);
    TRY_ALLOC(!saved->labels.pairs.failed && stack_assign(&saved->stack, sample->stack));
    return NULL;
}

void saved_stack_visit(const struct stack *stack, struct frame_visitor visitor)
{
    for (; stack; stack = stack->chain ? &stack->chain->stack : NULL)
        VECTOR_FOR_EACH (frame, &stack->frames)
            visitor.visit(visitor.context, frame);
}

void saved_event_deinit(struct saved_event *saved)
{
    label_set_deinit(&saved->labels);
    stack_deinit(&saved->stack);
}

/* Owners are the addresses of large structures, so these never clash. */
static uint64_t key_for(uint64_t owner, enum wait_state state)
{
    return owner + state;
}

void saved_events_deinit(struct saved_events *events)
{
    MAP_FOR_EACH (slot, &events->by_owner_and_state)
        saved_event_deinit(slot->value);
    map_deinit_with_values(&events->by_owner_and_state);
}

struct error *saved_events_put(struct saved_events *events, uint64_t owner, const struct sample *sample)
{
    const uint64_t key = key_for(owner, sample->labels.header->state);
    struct saved_event *saved = map_get(&events->by_owner_and_state, key);

    if (!saved) {
        AUTO_FREE struct saved_event *fresh = calloc(1, sizeof(*fresh));

        TRY_ALLOC(fresh && map_put(&events->by_owner_and_state, key, fresh));
        saved = TAKE(fresh);
    }
    return saved_event_set(saved, sample);
}

const struct saved_event *saved_events_get(const struct saved_events *events,
                                           const struct event_record *record)
{
    return map_get(&events->by_owner_and_state, key_for(record->owner, record->header.state));
}

void saved_events_forget(struct saved_events *events, uint64_t owner)
{
    for (enum wait_state state = NOT_WAITING; state < WAIT_STATE_COUNT; state++) {
        AUTO_FREE struct saved_event *saved = map_remove(&events->by_owner_and_state, key_for(owner, state));

        if (saved)
            saved_event_deinit(saved);
    }
}

struct error *saved_events_sweep(struct saved_events *events, const struct map *used)
{
    AUTO_VECTOR VECTOR(uint64_t) owners = { 0 };

    MAP_FOR_EACH (slot, &events->by_owner_and_state) {
        struct saved_event *saved = slot->value;
        const uint64_t owner = slot->key - saved->header.state;
        const bool is_unused = !map_get(used, owner);

        if (is_unused && saved->was_unused)
            TRY_ALLOC(VECTOR_PUSH(&owners, owner));
        saved->was_unused = is_unused;
    }
    VECTOR_FOR_EACH (owner, &owners)
        saved_events_forget(events, *owner);
    return NULL;
}

void saved_events_visit(const struct saved_events *events, struct frame_visitor visitor)
{
    MAP_FOR_EACH (slot, &events->by_owner_and_state)
        saved_stack_visit(&((const struct saved_event *)slot->value)->stack, visitor);
}
