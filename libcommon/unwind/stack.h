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
};

/* Makes `copy` a copy that owns its frames. False if memory ran out. */
static inline bool stack_assign(struct stack *copy, const struct stack *stack)
{
    struct frames frames = copy->frames;

    if (!VECTOR_RESERVE(&frames, stack->frames.count))
        return false;
    if ((frames.count = stack->frames.count))
        memcpy(frames.items, stack->frames.items, frames.count * sizeof(*frames.items));
    *copy = *stack;
    copy->frames = frames;
    return true;
}
