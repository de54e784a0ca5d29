/*
 * Notes which JavaScript function each frame of a stack runs.
 *
 * A frame points to a closure, which the collector may move or free within a millisecond. Its
 * SharedFunctionInfo lives longer, so user space reads the names from that, and checks the ids that are taken
 * here.
 *
 * V8's frames are chained by the frame pointer, but native code below them need not keep the chain. So the
 * whole copy is searched for their shape. User space asks only about the words that prove to be in frames.
 */
#pragma once

#include "bpf/abi/process_info.h"
#include "bpf/lib/trailer.h"

enum {
    V8_TAG = 1, /* in the low bits of a pointer into its heap */
    V8_LARGEST_STACK = 1 << 28,
};

struct v8_search {
    struct task_struct *other;
    struct trailer *trailer;
    const struct stack_section *stacks;
    const struct v8_offsets *offsets;
};

static __always_inline bool is_v8_object(__u64 word)
{
    return (word & ~0xfffffffffff8ULL) == V8_TAG && word > ARCH_PAGE_SIZE;
}

static __always_inline void add_v8_closure(const struct v8_search *search, __u64 function)
{
    struct trailer *trailer = search->trailer;
    const struct v8_offsets *offsets = search->offsets;
    __u64 *sent = &trailer->scratch.v8.sent[function / 64 % 64], used = trailer->size;

    OPAQUE(used);
    if (*sent == function || used > RUNTIME_CAPACITY)
        return;

    struct v8_closure *closure = (struct v8_closure *)&trailer->bytes[used];
    struct v8_shared *shared = &closure->shared;

    closure->function = *sent = function;
    read_user(search->other, &shared->pointer, sizeof(__u64), function - V8_TAG + offsets->shared);
    if (!is_v8_object(shared->pointer))
        return;
    read_user(search->other, &shared->script, sizeof(__u64), shared->pointer - V8_TAG + offsets->script);
    if (!is_v8_object(shared->script))
        return;
    read_user(search->other, &shared->literal_id, sizeof(__s32),
              shared->pointer - V8_TAG + offsets->literal_id);
    read_user(search->other, &shared->script_id, sizeof(__s32), shared->script - V8_TAG + offsets->script_id);
    trailer->size += sizeof(*closure);
}

/* A frame has its function, its context, and the caller's frame pointer, in that order. Until it has been
 * built, the function is in a register. */
static long try_v8_frame(__u32 turn, const struct v8_search *search)
{
    const __u64 *registers = search->stacks->user.registers.value;
    __u64 position = (turn - 1ULL) * sizeof(__u64), function = registers[REGISTER_V8_FUNCTION];

    OPAQUE(position);
    if (position <= COPY_CAPACITY - 3 * sizeof(__u64)) {
        const __u64 *words = (const __u64 *)(search->stacks->stack_bytes + position);

        if (words[2] - registers[REGISTER_SP] > V8_LARGEST_STACK || !is_v8_object(words[1]))
            return 0;
        function = words[0];
    }
    if (is_v8_object(function))
        add_v8_closure(search, function);
    return 0;
}

static __always_inline void add_v8_closures(struct task_struct *other, struct trailer *trailer,
                                            const struct stack_section *stacks,
                                            const struct process_info *info)
{
    __u64 used = trailer->size;

    OPAQUE(used);
    if (used > TRAILER_CAPACITY || stacks->user.size < sizeof(__u64))
        return;
    *(struct v8_section *)&trailer->bytes[used] = (struct v8_section){info->id, info->runtimes.v8.build};
    trailer->size += sizeof(struct v8_section);
    trailer->scratch.v8 = (struct v8_scratch){0};
    bpf_loop(stacks->user.size / sizeof(__u64) - 1, try_v8_frame,
             &(struct v8_search){other, trailer, stacks, &info->runtimes.v8}, 0);
}
