/*
 * Turns a thread's registers and a copy of its stack into frames.
 *
 * Each step uses unwind data if there is any. Failing that it tries, in turn, a rule inferred from the code,
 * the frame pointer, and a scan of the stack. Those are heuristics, so the caller that they give is taken
 * only if it lies further up the stack and directly after a call. The frame pointer must also be shown to be
 * the function's own.
 */
#pragma once

#include "process/address_space.h"
#include "unwind/frame_setup.h"
#include "unwind/rule.h"
#include "unwind/stack.h"
#include "unwind/unwind_cache.h"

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

/* The unwinder's position in a stack; runtimes use it to take steps of their own. A step may be tried on a
 * copy, which is assigned back if it works. */
struct cursor {
    struct unwind_cache *cache;
    const struct unwind_request *request;
    struct stack_memory memory;
    struct machine_state state;
    struct frame frame;
    struct frame callee;
    bool is_mapped;
    uint8_t signal_sp_offset;  /* added to the stack pointer in the next signal frame */
    union walk_rule last_step; /* for BPF to repeat; all zeros if that depended on more than the address */
    uint64_t runtime_words[RUNTIME_COUNT][2]; /* scratch space for each runtime; 0 at first */
};

/* Finds the frame that `address` would be in. False if nothing was mapped there. */
bool cursor_locate(const struct cursor *cursor, uint64_t address, bool after_call, struct frame *frame);

void cursor_move_to(struct cursor *cursor, const struct machine_state *state, bool after_call);

/* How far the cursor's function has got in setting up its frame pointer, judging by its code. */
enum frame_setup cursor_frame_setup(struct cursor *cursor);

/* Follows a rule that may be wrong, if the caller that it gives is further up the stack, and after a call. */
enum step step_by_heuristic(struct cursor *cursor, const struct rule *rule);
