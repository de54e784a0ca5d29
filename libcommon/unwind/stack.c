#include "unwind/stack.h"

void stack_drop_chain(struct stack *stack)
{
    for (struct stack_link *link; (link = stack->chain); free(link)) {
        stack->chain = link->stack.chain;
        free(link->stack.frames.items);
    }
}

void stack_deinit(struct stack *stack)
{
    stack_drop_chain(stack);
    free(stack->frames.items);
}

struct stack_link *stack_link_new(struct waker waker)
{
    const size_t size = waker.name ? strlen(waker.name) + 1 : 0;
    struct stack_link *link = calloc(1, sizeof(*link) + size);

    if (link && waker.name)
        link->waker = (struct waker){memcpy(link + 1, waker.name, size), waker.pid, waker.tid};
    return link;
}

bool stack_assign_links(struct stack *copy, const struct stack *stack, size_t links)
{
    stack_drop_chain(copy);
    for (;; stack = &stack->chain->stack, copy = &copy->chain->stack) {
        struct frames frames = copy->frames;

        if (!VECTOR_RESERVE(&frames, stack->frames.count))
            return false;
        if ((frames.count = stack->frames.count))
            memcpy(frames.items, stack->frames.items, frames.count * sizeof(*frames.items));
        *copy = *stack;
        copy->frames = frames;
        copy->chain = NULL;
        if (!stack->chain || !links--)
            return true;
        if (!(copy->chain = stack_link_new(stack->chain->waker)))
            return false;
    }
}
