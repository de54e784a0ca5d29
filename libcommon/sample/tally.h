/* Counts stacks: one row for each distinct combination of label values and frames. */
#pragma once

#include "labels/labels.h"
#include "sample/numbered_stack.h"

struct tally_options {
    const struct key_list *keys; /* the labels that tell rows apart; NULL for all */
    bool by_address;             /* whether the same code at two addresses does too */
    size_t max_rows;
    bool has_budget;       /* it is also full when memory runs short */
    bool keeps_all_values; /* none is folded into "(other)", since a recording's size bounds them */
};

struct tally_row {
    const struct label *labels; /* with keys: one for each, whose value is NULL where the event had none */
    size_t label_count;
    struct numbered_stack stack;
    struct weight weight;
};

struct tally;

/* `symbolizer` and the keys must outlive the tally. */
struct error *tally_new(const struct tally_options *options, struct symbolizer *symbolizer,
                        struct tally **result);
void tally_free(struct tally *tally);
DEFINE_AUTO(tally)

enum tally_outcome {
    TALLY_ADDED,
    TALLY_FOLDED,  /* added, with "(other)" for some label's value */
    TALLY_FULL,    /* not added, for lack of a new row */
    TALLY_NO_ROOM, /* or of the memory for one */
};

/* Adds `weight` to the event's row. */
struct error *tally_add(struct tally *tally, struct event_labels *labels, const struct stack *stack,
                        const struct weight *weight, enum tally_outcome *outcome);

struct tally_needs {
    uint64_t rows;
    uint64_t memory; /* the process's limit */
};

/* Estimates the limits under which the tally would have turned nothing away. Zeros if it has not. */
struct tally_needs tally_needs(const struct tally *tally);

size_t tally_row_count(const struct tally *tally);
struct tally_row tally_row(const struct tally *tally, size_t index);
