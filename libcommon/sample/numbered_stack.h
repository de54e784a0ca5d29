/* The stacks of one event, with each frame replaced by its number in the symbolizer. */
#pragma once

#include "symbols/symbolizer.h"
#include "unwind/stack.h"

struct stack_part {
    const uint32_t *frames; /* innermost first */
    size_t count;
    enum stack_end end;
};

/* The links of a chain of wakers, as chain_pack() leaves them. */
struct packed_chain {
    const uint32_t *words;
    size_t count;
};

struct numbered_stack {
    struct stack_part kernel;
    struct stack_part user;
    struct packed_chain chain;
};

/* As `struct stack_link`. */
struct numbered_link {
    struct waker waker;
    struct numbered_stack stack;
};

/* Declares `link` as each link of the stack's chain in turn. */
#define FOR_EACH_LINK(link, first) \
    for (struct numbered_link link = {.stack = *(first)}; chain_unpack((link).stack.chain, &(link));)

NAMED_VECTOR(frame_numbers, uint32_t);

/* Appends a link, without the rest of its chain. False if memory ran out. */
MUST_USE bool chain_pack(struct frame_numbers *words, const struct numbered_link *link);

/* Finds the first link, which then points into `chain`. False if there is none. */
bool chain_unpack(struct packed_chain chain, struct numbered_link *link);

/* The result points into `storage`. Without `by_address`, the same code at two addresses has one number. */
struct error *number_stack(struct symbolizer *symbolizer, const struct stack *stack, bool by_address,
                           struct frame_numbers *storage, struct numbered_stack *result);

/* Returns the outermost frame that a report gives to a stack which is not whole. */
const char *stack_end_mark(enum stack_end end);
