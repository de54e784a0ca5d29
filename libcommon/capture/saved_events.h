/* Events that outlive their records, because BPF will send more weight for them without a stack. */
#pragma once

#include "base/map.h"
#include "sample/sample.h"

/* All zeros is an empty one. */
struct saved_event {
    struct event_header header;
    struct label_set labels;
    struct stack stack;
    bool was_unused; /* at the last sweep */
};

struct error *saved_event_set(struct saved_event *saved, const struct sample *sample);
void saved_event_deinit(struct saved_event *saved);

struct frame_visitor {
    void (*visit)(void *context, struct frame *frame);
    void *context;
};

/* Visits each frame, also in its chain. */
void saved_stack_visit(const struct stack *stack, struct frame_visitor visitor);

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

/* Forgets those whose owners are not keys of `used`, and were not the last time either. */
struct error *saved_events_sweep(struct saved_events *events, const struct map *used);

void saved_events_visit(const struct saved_events *events, struct frame_visitor visitor);
