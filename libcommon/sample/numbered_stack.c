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

/* A packed link is these words, its frames, and its name with a NUL and padding. */
enum {
    LINK_PID,
    LINK_TID,
    LINK_NAME_WORDS,
    LINK_KERNEL_COUNT,
    LINK_KERNEL_END,
    LINK_USER_COUNT,
    LINK_USER_END,
    LINK_FRAMES,
};

bool chain_pack(struct frame_numbers *words, const struct numbered_link *link)
{
    const struct stack_part kernel = link->stack.kernel, user = link->stack.user;
    const char *name = link->waker.name;
    const uint32_t head[LINK_FRAMES] = {
        [LINK_PID] = link->waker.pid,
        [LINK_TID] = link->waker.tid,
        [LINK_NAME_WORDS] = name ? (uint32_t)(strlen(name) / sizeof(uint32_t)) + 1 : 0,
        [LINK_KERNEL_COUNT] = (uint32_t)kernel.count,
        [LINK_KERNEL_END] = kernel.end,
        [LINK_USER_COUNT] = (uint32_t)user.count,
        [LINK_USER_END] = user.end,
    };
    const size_t end = words->count + LINK_FRAMES + kernel.count + user.count + head[LINK_NAME_WORDS];

    if (!VECTOR_RESERVE(words, end))
        return false;

    uint32_t *next = mempcpy(words->items + words->count, head, sizeof(head));
    next = mempcpy(next, kernel.frames, kernel.count * sizeof(*next));
    next = mempcpy(next, user.frames, user.count * sizeof(*next));
    if (name)
        strncpy((char *)next, name, head[LINK_NAME_WORDS] * sizeof(*next));
    words->count = end;
    return true;
}

bool chain_unpack(struct packed_chain chain, struct numbered_link *link)
{
    if (!chain.count)
        return false;

    const uint32_t *head = chain.words, *user = head + LINK_FRAMES + head[LINK_KERNEL_COUNT],
                   *name = user + head[LINK_USER_COUNT], *rest = name + head[LINK_NAME_WORDS];

    *link = (struct numbered_link){
        .waker = {name < rest ? (const char *)name : NULL, head[LINK_PID], head[LINK_TID]},
        .stack.kernel = {head + LINK_FRAMES, head[LINK_KERNEL_COUNT], (enum stack_end)head[LINK_KERNEL_END]},
        .stack.user = {user, head[LINK_USER_COUNT], (enum stack_end)head[LINK_USER_END]},
        .stack.chain = {rest, chain.count - (size_t)(rest - head)},
    };
    return true;
}

const char *stack_end_mark(enum stack_end end)
{
    return end == STACK_KERNEL_MISSED ? "[Missed Kernel Stack]" : "[truncated]";
}
