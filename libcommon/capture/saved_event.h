/* An event that outlives its record, because weight will be added to it later. */
#pragma once

#include "base/error.h"
#include "bpf/records.h"
#include "unwind/stack.h"

/* All zeros is an empty one. */
struct saved_event {
    struct event_header header;
    struct stack stack;
};

static inline struct error *saved_event_set(struct saved_event *saved, const struct event_header *header,
                                            const struct stack *stack)
{
    saved->header = *header;
    TRY_ALLOC(stack_assign(&saved->stack, stack));
    return NULL;
}

static inline void saved_event_deinit(struct saved_event *saved)
{
    free(saved->stack.frames.items);
}
