/* An event that outlives its record, because weight will be added to it later. */
#pragma once

#include "base/error.h"
#include "labels/labels.h"
#include "unwind/stack.h"

/* All zeros is an empty one. */
struct saved_event {
    struct event_header header;
    struct label_set labels;
    struct stack stack;
};

static inline struct error *saved_event_set(struct saved_event *saved, const struct event_labels *labels,
                                            const struct stack *stack)
{
    saved->header = *labels->header;
    label_set_assign(&saved->labels, labels->set);
    TRY_ALLOC(!saved->labels.pairs.failed && stack_assign(&saved->stack, stack));
    return NULL;
}

static inline void saved_event_deinit(struct saved_event *saved)
{
    label_set_deinit(&saved->labels);
    free(saved->stack.frames.items);
}
