#include "capture/saved_events.h"

#include "process/module_cache.h"

struct error *saved_event_set(struct saved_event *saved, const struct sample *sample)
{
    saved->header = *sample->labels.header;
    label_set_assign(&saved->labels, sample->labels.set);
    TRY_ALLOC(!saved->labels.pairs.failed && stack_assign(&saved->stack, sample->stack));
    return NULL;
}

void saved_event_mark(const struct saved_event *saved)
{
    VECTOR_FOR_EACH (frame, &saved->stack.frames)
        if (frame->kind == FRAME_FILE && frame->module->path[0]) /* a bare build id is not in the cache */
            module_cache_mark(frame->module);
}

void saved_event_deinit(struct saved_event *saved)
{
    label_set_deinit(&saved->labels);
    free(saved->stack.frames.items);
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

void saved_events_mark(const struct saved_events *events)
{
    MAP_FOR_EACH (slot, &events->by_owner_and_state)
        saved_event_mark(slot->value);
}
