/* The stacks of one event, with each frame replaced by its number in the symbolizer. */
#pragma once

#include "symbols/symbolizer.h"
#include "unwind/stack.h"

struct stack_part {
    const uint32_t *frames; /* innermost first */
    size_t count;
    enum stack_end end;
};

struct numbered_stack {
    struct stack_part kernel;
    struct stack_part user;
};

NAMED_VECTOR(frame_numbers, uint32_t);

/* The result points into `storage`. Without `by_address`, the same code at two addresses has one number. */
struct error *number_stack(struct symbolizer *symbolizer, const struct stack *stack, bool by_address,
                           struct frame_numbers *storage, struct numbered_stack *result);

/* Returns the outermost frame that a report gives to a stack which is not whole. */
const char *stack_end_mark(enum stack_end end);
