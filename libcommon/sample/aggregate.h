/* Counts stacks: one row for each distinct combination of label values and frames. */
#pragma once

#include "base/clock.h"
#include "labels/labels.h"
#include "sample/numbered_stack.h"

struct aggregate_options {
    const struct key_list *keys; /* the labels that tell rows apart; NULL for all */
    bool by_address;             /* whether the same code at two addresses does too */
    size_t max_rows;
    bool has_budget;       /* it is also full when memory runs short */
    bool keeps_all_values; /* none is folded into "(other)", since a recording's size bounds them */
    size_t max_ticks;      /* 0 for no timeline */
};

struct aggregate_row {
    const struct label *labels; /* with keys: one for each, whose value is NULL where the event had none */
    size_t label_count;
    struct numbered_stack stack;
    struct weight weight;
};

/* Returns the value under `key`, or NULL. */
const char *aggregate_row_label(const struct aggregate_row *row, const char *key);

#define TICK_LENGTH (10 * MILLISECOND)

/*
 * A part of a row's value, and when it came about. Ticks are in no order, and several may have the same row
 * and time. They may lie a little outside the time that their report covers, on either side.
 */
struct aggregate_tick {
    uint32_t row;
    uint64_t time;     /* in nanoseconds since 1970; a multiple of TICK_LENGTH */
    uint64_t duration; /* TICK_LENGTH; or for a long wait a multiple, over which `value` is spread evenly */
    uint64_t value;
    uint64_t events;
};

struct aggregate;

/* `symbolizer` and the keys must outlive the aggregate. */
struct error *aggregate_new(const struct aggregate_options *options, struct symbolizer *symbolizer,
                            struct aggregate **result);
void aggregate_free(struct aggregate *aggregate);
DEFINE_AUTO(aggregate)

enum aggregate_outcome {
    AGGREGATE_ADDED,
    AGGREGATE_FOLDED,  /* added, with "(other)" for some label's value */
    AGGREGATE_FULL,    /* not added, for lack of a new row */
    AGGREGATE_NO_ROOM, /* or of the memory for one */
};

/* Adds `weight` to the event's row. */
struct error *aggregate_add(struct aggregate *aggregate, struct event_labels *labels,
                            const struct stack *stack, const struct weight *weight,
                            enum aggregate_outcome *outcome);

/* Notes when the `weight` that was added last came about: over `span`, or at an instant. Its events count at
 * the start. Without room for that, the row keeps the weight and the timeline goes without. */
struct error *aggregate_add_time(struct aggregate *aggregate, struct time_span span,
                                 const struct weight *weight);

/* Changes a stack. The result may point into `storage`. */
typedef struct error *stack_rewriter(struct symbolizer *symbolizer, struct numbered_stack *stack,
                                     struct frame_numbers *storage);

/* Rewrites each row's stack, and merges the rows that become equal. */
struct error *aggregate_rewrite(struct aggregate *aggregate, stack_rewriter *rewrite);

/* Finds the number that a frame of another aggregate has in this one's symbolizer. */
typedef struct error *frame_renumberer(void *context, uint32_t id, uint32_t *new_id);

/* Adds the rows and ticks of `other`, whatever the limits are, less what its ticks have before `since`. That
 * is a multiple of TICK_LENGTH. */
struct error *aggregate_merge(struct aggregate *aggregate, const struct aggregate *other, uint64_t since,
                              frame_renumberer *renumber, void *context);

/* Estimates the bytes that an aggregate with a budget takes, with the names of its frames. */
uint64_t aggregate_size(const struct aggregate *aggregate);

struct aggregate_needs {
    uint64_t rows;
    uint64_t memory; /* the process's limit */
};

/* Estimates the limits under which the aggregate would have turned nothing away. Zeros if it has not. */
struct aggregate_needs aggregate_needs(const struct aggregate *aggregate);

size_t aggregate_row_count(const struct aggregate *aggregate);
struct aggregate_row aggregate_row(const struct aggregate *aggregate, size_t index);

/* There are none without --timeline. */
size_t aggregate_tick_count(const struct aggregate *aggregate);
struct aggregate_tick aggregate_tick(const struct aggregate *aggregate, size_t index);

NAMED_VECTOR(tick_list, struct aggregate_tick);

/* Lists them by row and then by time, with those that have both in common added up. */
MUST_USE bool aggregate_list_ticks(const struct aggregate *aggregate, struct tick_list *list);

/* Returns the sum of the values that have a time, which there was no room for. */
uint64_t aggregate_off_timeline(const struct aggregate *aggregate);

/* Keeps only the rows for which `keeps` is true and, unless `span` is NULL, only what their ticks have in it.
 * Its ends are multiples of TICK_LENGTH. Rows get new indices, and nothing can be added afterwards. */
struct error *aggregate_narrow(struct aggregate *aggregate, const bool *keeps, const struct time_span *span);
