/* Counts stacks: one row for each distinct combination of label values and frames. */
#pragma once

#include "labels/labels.h"
#include "sample/numbered_stack.h"

struct aggregate_options {
    const struct key_list *keys; /* the labels that tell rows apart; NULL for all */
    bool by_address;             /* whether the same code at two addresses does too */
    size_t max_rows;
    bool has_budget;       /* it is also full when memory runs short */
    bool keeps_all_values; /* none is folded into "(other)", since a recording's size bounds them */
};

struct aggregate_row {
    const struct label *labels; /* with keys: one for each, whose value is NULL where the event had none */
    size_t label_count;
    struct numbered_stack stack;
    struct weight weight;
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

struct aggregate_needs {
    uint64_t rows;
    uint64_t memory; /* the process's limit */
};

/* Estimates the limits under which the aggregate would have turned nothing away. Zeros if it has not. */
struct aggregate_needs aggregate_needs(const struct aggregate *aggregate);

size_t aggregate_row_count(const struct aggregate *aggregate);
struct aggregate_row aggregate_row(const struct aggregate *aggregate, size_t index);
