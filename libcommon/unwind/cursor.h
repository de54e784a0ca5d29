/* The unwinder part way up a stack, for the runtimes that take some of its steps. */
#pragma once

#include "unwind/unwinder.h"

/* A step may be tried on a copy, which is assigned back if it works. */
struct cursor {
    struct unwind_cache *cache;
    const struct unwind_request *request;
    struct stack_memory memory;
    struct machine_state state;
    struct frame frame;
    struct frame callee;
    bool is_mapped;
    uint8_t signal_sp_offset; /* bytes by which the next signal's context has had its stack pointer lowered */
    union walk_rule last_step; /* for BPF to repeat; all zeros if that depended on more than the address */
    uint64_t runtime_words[RUNTIME_COUNT][2]; /* for each to keep what it learns on the way; 0 at first */
};

/* Finds the frame that `address` would be in. False if nothing was mapped there. */
bool cursor_locate(const struct cursor *cursor, uint64_t address, bool after_call, struct frame *frame);

void cursor_move_to(struct cursor *cursor, const struct machine_state *state, bool after_call);

/* How far the cursor's function has got with its frame pointer, by its code. */
enum frame_setup cursor_frame_setup(struct cursor *cursor);

/* Follows a rule that may be wrong, if the caller that it gives is further up the stack, and after a call. */
enum step step_by_guess(struct cursor *cursor, const struct rule *rule);
