/* Events that outlive their records, because BPF will send more weight for them without a stack. */
#pragma once

#include "base/map.h"
#include "sample/sample.h"

/* All zeros is an empty one. */
struct saved_event {
    struct event_header header;
    struct label_set labels;
    struct stack stack;
};

struct error *saved_event_set(struct saved_event *saved, const struct sample *sample);
void saved_event_deinit(struct saved_event *saved);

/* Keeps the modules of its frames from being purged. */
void saved_event_mark(const struct saved_event *saved);

/* One for each thread and state. All zeros is an empty set. */
struct saved_events {
    struct map by_owner_and_state;
};

void saved_events_deinit(struct saved_events *events);
struct error *saved_events_put(struct saved_events *events, uint64_t owner, const struct sample *sample);

/* Returns the one with this record's owner and state, or NULL. */
const struct saved_event *saved_events_get(const struct saved_events *events,
                                           const struct event_record *record);

void saved_events_forget(struct saved_events *events, uint64_t owner);
void saved_events_mark(const struct saved_events *events);
