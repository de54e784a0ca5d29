/*
 * Tells from a function's code whether the frame pointer is its own.
 *
 * Code that keeps no frame pointer, or has not set it yet, leaves an outer frame's in the register. That
 * leads to a good return address too, and the frames in between would vanish. A function that owns the
 * register addresses memory by it, or restores its caller's from the word that it points to.
 *
 * Generated code is read from the process, some time after the event, and may have been replaced by then. So
 * it is asked only about its compiler's conventions, and not for offsets within a frame.
 */
#pragma once

#include "base/map.h"
#include "elf/instruction.h"
#include "elf/module.h"
#include "unwind/rule.h"

enum frame_setup {
    SETUP_UNKNOWN,   /* unreadable or inconclusive code */
    SETUP_NOT_BEGUN, /* or after the epilogue: only the return address is on the stack */
    SETUP_FP_PUSHED, /* the caller's frame pointer is pushed too */
    SETUP_DONE,
    SETUP_OTHER_FRAME, /* it has more on the stack than its return address, but no frame pointer */
};

/* Recent results. All zeros is an empty one. */
struct frame_setup_cache {
    struct decoder *decoder;
    struct map by_frame; /* keyed by frame and pid */
    uint64_t since;
};

void frame_setup_cache_deinit(struct frame_setup_cache *cache);

struct frame_setup_query {
    uint32_t pid;
    uint32_t tid;
    uint64_t time;
    const struct frame *frame;
    const struct machine_state *state;
    struct stack_memory *memory;
};

enum frame_setup frame_setup_find(struct frame_setup_cache *cache, const struct frame_setup_query *query);
