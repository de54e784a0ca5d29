#include "sample/numbered_stack.h"

struct error *number_stack(struct symbolizer *symbolizer, const struct stack *stack, bool by_address,
                           struct frame_numbers *storage, struct numbered_stack *result)
{
    TRY_ALLOC(VECTOR_RESERVE(storage, stack->frames.count + 1));
    for (storage->count = 0; storage->count < stack->frames.count; storage->count++) {
        struct frame frame = stack->frames.items[storage->count];

        if (!by_address)
            frame.address = 0;
        TRY(symbolizer_intern(symbolizer, &frame, &storage->items[storage->count]));
    }
    *result = (struct numbered_stack){
        .kernel = {storage->items, stack->kernel_count, stack->kernel_end},
        .user = {storage->items + stack->kernel_count, storage->count - stack->kernel_count, stack->user_end},
    };
    return NULL;
}

const char *stack_end_mark(enum stack_end end)
{
    return end == STACK_KERNEL_MISSED ? "[Missed Kernel Stack]" : "[truncated]";
}
