/* The stacks of one event, as frames. */
#pragma once

#include "bpf/abi/runtimes/runtimes.h"
#include "elf/module.h"

#define ENDS_PER_RUNTIME 2

/* Why a stack ends where it does. */
enum stack_end {
    STACK_WHOLE,
    STACK_DEPTH_LIMIT,
    STACK_SIZE_LIMIT,
    STACK_UNREADABLE,
    STACK_NO_UNWIND_DATA,
    STACK_GENERATED_CODE,
    STACK_FILE_GONE,
    STACK_NO_MAPPING,
    STACK_BAD_RETURN_ADDRESS,
    STACK_IN_UPROBE,
    STACK_32_BIT,
    STACK_NO_FRAME_POINTERS,
    STACK_CHAIN_LIMIT,
    STACK_KERNEL_DEPTH_LIMIT,
    STACK_KERNEL_MISSED,
    STACK_CUT_IN_RECORDING, /* truncated in a recording that gives no cause */
    STACK_FIRST_RUNTIME_END,
    STACK_END_COUNT = STACK_FIRST_RUNTIME_END + RUNTIME_COUNT * ENDS_PER_RUNTIME,
};

/* One of the `truncations` that a runtime declares in its `struct runtime`. */
#define RUNTIME_END(id, index) ((enum stack_end)(STACK_FIRST_RUNTIME_END + (id) * ENDS_PER_RUNTIME + (index)))

/* Upper bounds for --max-depth and --max-stack-size. */
enum {
    MOST_STACK_FRAMES = 1000000,
    MOST_STACK_BYTES = 8 << 20, /* the usual `ulimit -s` */
};

/* The limits that a stack would have needed, where it was cut by one; else 0. */
struct stack_needs {
    uint32_t frames;
    uint32_t bytes;
};

struct stack {
    struct frames frames; /* the kernel's, then the user's */
    size_t kernel_count;
    enum stack_end kernel_end;
    enum stack_end user_end;
    struct stack_needs needs;
    bool is_on_kernel_lock;   /* though its frames may not show that */
    bool is_unsampled;        /* it has no frames, and stands for running time that no sample has hit */
    struct stack_link *chain; /* of a wait: what ended it; or NULL */
};

/* Returns a view of `stack`, which shares its frames. */
static inline struct stack stack_without_kernel(struct stack stack)
{
    if (stack.kernel_count) {
        stack.frames.items += stack.kernel_count;
        stack.frames.count -= stack.kernel_count;
        stack.kernel_count = 0;
        stack.kernel_end = STACK_WHOLE;
    }
    return stack;
}

/* The task that ended a wait; or an interrupt, which is named in brackets. Ids are 0 where there are none. */
struct waker {
    const char *name;
    uint32_t pid;
    uint32_t tid;
};

/*
 * Two kinds of link take turns in a chain. The first is a waker, with its stack as it woke. The second has no
 * waker's name, and is the stack in which that waker had itself been waiting. A chain ends in the first kind.
 */
struct stack_link {
    struct waker waker;
    struct stack stack;
};

/* What stands before each link in a flat list of frames. */
#define LINK_MARK "--"

enum {
    MOST_HOPS = 16, /* beyond the first waker */
    MOST_LINKS = 2 * MOST_HOPS + 1,
};

/* Returns a link with an empty stack and its own copy of the name, or NULL if memory ran out. */
struct stack_link *stack_link_new(struct waker waker);

void stack_drop_chain(struct stack *stack);
void stack_deinit(struct stack *stack);

/* Makes `copy` a copy that owns its frames, and the first `links` of the chain. False if memory ran out. */
bool stack_assign_links(struct stack *copy, const struct stack *stack, size_t links);

static inline bool stack_assign(struct stack *copy, const struct stack *stack)
{
    return stack_assign_links(copy, stack, MOST_LINKS);
}
