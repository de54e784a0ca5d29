#include "capture/saved_events.h"

/* Owners are the addresses of large structures, so these never clash. */
static uint64_t key_for(uint64_t owner, enum wait_state state)
{
    return owner + state;
}

void kept_events_deinit(struct kept_events *kept)
{
    MAP_FOR_EACH (slot, &kept->by_thread_and_state)
        saved_event_deinit(slot->value);
    map_deinit_with_values(&kept->by_thread_and_state);
}

struct error *kept_events_put(struct kept_events *kept, uint64_t owner, const struct event_labels *labels,
                              const struct stack *stack)
{
    const uint64_t key = key_for(owner, labels->header->state);
    struct saved_event *saved = map_get(&kept->by_thread_and_state, key);

    if (!saved) {
        AUTO_FREE struct saved_event *fresh = calloc(1, sizeof(*fresh));

        TRY_ALLOC(fresh && map_put(&kept->by_thread_and_state, key, fresh));
        saved = TAKE(fresh);
    }
    return saved_event_set(saved, labels, stack);
}

const struct saved_event *kept_events_get(const struct kept_events *kept, const struct charge_record *charge)
{
    return map_get(&kept->by_thread_and_state, key_for(charge->owner, charge->header.state));
}

void kept_events_forget(struct kept_events *kept, uint64_t owner)
{
    for (enum wait_state state = NOT_WAITING; state < WAIT_STATE_COUNT; state++) {
        AUTO_FREE struct saved_event *saved = map_remove(&kept->by_thread_and_state, key_for(owner, state));

        if (saved)
            saved_event_deinit(saved);
    }
}

void kept_events_mark(const struct kept_events *kept)
{
    MAP_FOR_EACH (slot, &kept->by_thread_and_state)
        saved_event_mark(slot->value);
}
