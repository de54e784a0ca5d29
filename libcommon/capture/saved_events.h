/* The events that BPF has asked us to keep, one for each thread and state,
 * so as to add to them without a stack. */
#pragma once

#include "base/map.h"
#include "capture/saved_event.h"

/* All zeros is an empty set. */
struct kept_events {
    struct map by_thread_and_state;
};

void kept_events_deinit(struct kept_events *kept);

struct error *kept_events_put(struct kept_events *kept, uint64_t owner, const struct event_labels *labels,
                              const struct stack *stack);

/* Returns the one with this record's owner and state, or NULL. */
const struct saved_event *kept_events_get(const struct kept_events *kept, const struct charge_record *charge);

void kept_events_forget(struct kept_events *kept, uint64_t owner);

/* As saved_event_mark(), for each. */
void kept_events_mark(const struct kept_events *kept);
