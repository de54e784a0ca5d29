/*
 * Turns a thread's registers and a copy of its stack into frames.
 *
 * Each step uses unwind data if there is any. Failing that it tries, in turn, a rule inferred from the code,
 * the frame pointer, and a scan of the stack. Those are heuristics, so the caller that they give is taken
 * only if it lies further up the stack and directly after a call. The frame pointer must also be shown to be
 * the function's own. Some compilers' generated code is crossed without one; see unwind/jit_entry.h.
 */
#pragma once

#include "process/address_space.h"
#include "unwind/frame_setup.h"
#include "unwind/rule.h"
#include "unwind/stack.h"
#include "unwind/unwind_cache.h"

struct named_frame;

/* What a runtime has made of a frame in its generated code. */
struct runtime_frame {
    const struct named_frame *named; /* NULL if it is not known */
    enum stack_end end;              /* STACK_WHOLE if the cursor has moved on to the caller; else why not */
};

/* Is asked about code that has no unwind data. Returns false, and leaves the cursor alone, if that is not the
 * runtime's. */
typedef bool generated_code_stepper(void *context, struct cursor *cursor, struct runtime_frame *result);

/* Where a frame lies on the stack. */
struct frame_extent {
    uint64_t bottom;
    uint64_t top;
    uint64_t
        caller; /* its return address; 0 if that was not in the copy, and then `top` is only about right */
};

/* The large frames of a stack, as far as it was unwound. */
struct frame_extents {
    struct frame_extent items[MAX_LARGE_FRAMES];
    size_t count;
    uint64_t missed; /* the address that the copy lacked, if that cut the stack short; else 0 */
};

struct unwind_request {
    const struct stack_copy *copy;
    struct bytes stack_bytes;
    const struct address_space *space; /* NULL if unknown */
    uint64_t time;
    uint32_t max_frames;
    struct walk_rules *steps; /* to append to; may be NULL */
    uint32_t pid;
    uint32_t tid;
    struct frame_setup_cache *setups;        /* may be NULL */
    struct jit_entry_cache *jit_entries;     /* may be NULL */
    generated_code_stepper *step_in_runtime; /* may be NULL */
    void *runtimes;                          /* its context */
    const struct bytes *sections;       /* of the record, by runtime; set if there is a `step_in_runtime` */
    struct stack_needs *needs;          /* to fill in; may be NULL */
    struct frame_extents *large_frames; /* the same, starting from all zeros */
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
    uint64_t lowest_sp; /* of the frames so far */
    bool is_mapped;
    bool has_met_cycle;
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
