/*
 * Turns a thread's registers and a copy of its stack into frames.
 *
 * Each step uses unwind data if there is any. Failing that it tries, in turn, a rule inferred from the code,
 * the frame pointer, and what is left on the stack. Those are guesses, so the caller that they give is taken
 * only if it lies further up the stack and directly after a call. The frame pointer must also be shown to
 * be the function's own.
 */
#pragma once

#include "process/address_space.h"
#include "unwind/frame_setup.h"
#include "unwind/stack.h"
#include "unwind/unwind_cache.h"
#include "unwind/walk_rule.h"

struct unwind_request {
    const struct stack_copy *copy;
    struct bytes stack_bytes;
    const struct address_space *space; /* NULL if unknown */
    uint64_t time;
    uint32_t max_frames;
    struct walk_rules *steps; /* to append to; may be NULL */
    uint32_t pid;
    uint32_t tid;
    struct frame_setup_cache *setups; /* may be NULL */
    struct stack_needs *needs;        /* to fill in; may be NULL */
};

/* Appends at least the innermost frame to `frames`, and says why it went no further. */
struct error *unwind(struct unwind_cache *cache, const struct unwind_request *request, struct frames *frames,
                     enum stack_end *end);
