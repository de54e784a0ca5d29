/* Counts stacks: one row for each distinct combination of label values and frames. */
#pragma once

#include "labels/labels.h"
#include "report/numbered_stack.h"

struct tally_options {
    const struct key_list *keys; /* the labels that tell rows apart */
    bool by_address;             /* whether the same code at two addresses does too */
    size_t max_rows;
};

struct tally_row {
    const char *const *label_values; /* one for each key; NULL where the event had none */
    struct numbered_stack stack;
    struct weight weight;
};

struct tally;

/* `symbolizer` and the keys must outlive the tally. */
struct error *tally_new(const struct tally_options *options, struct symbolizer *symbolizer,
                        struct tally **result);
void tally_free(struct tally *tally);
DEFINE_AUTO(tally)

/* Adds `weight` to the event's row. Leaves `added` false if that needs a new row and the tally is full. */
struct error *tally_add(struct tally *tally, struct event_labels *labels, const struct stack *stack,
                        const struct weight *weight, bool *added);

size_t tally_row_count(const struct tally *tally);
struct tally_row tally_row(const struct tally *tally, size_t index);
