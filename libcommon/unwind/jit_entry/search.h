/* The search of a stack for a live return address. Each compiler's file here gives it a proof of its own. */
#pragma once

#include "unwind/jit_entry.h"
#include "unwind/unwinder.h"

enum {
    WORD = sizeof(uint64_t),
    PAGE = 4096,
    /* How far above a candidate its callers are checked, and rivals are looked for. It covers the largest
     * frame of a trace. */
    CHECKED_SPAN = 1280,
};

/* A search of the stack for a return address. */
struct search {
    uint64_t from;
    uint64_t to;
    uint64_t saved_fp; /* how far below the return address the caller's frame pointer is; 0 if nowhere */
    bool (*accepts)(const struct search *search, const struct cursor *candidate); /* NULL for any */
    uint64_t arguments;                                                           /* PCRE's */
};

enum finding {
    FOUND_NOTHING,
    FOUND_OUTER_FRAME, /* it is live, but there may be others in between */
    FOUND_CALLER,
};

static inline uint64_t stack_pointer(const struct cursor *cursor)
{
    return cursor->state.registers.value[REGISTER_SP];
}

static inline const struct jit_file *file_of(const struct cursor *cursor, const struct frame *frame)
{
    return unwind_cache_jit_file(cursor->cache, frame);
}

bool frame_is_in(const struct frame *frame, struct elf_range function);

/* Returns the ELF address that the frame has called directly, or 0. */
uint64_t frame_callee(const struct frame *frame);

/* Steps by the frame's rule, and by nothing less. */
bool cursor_step_up(struct cursor *cursor);

/* Steps until SP is at least `sp`, and returns it. That is UINT64_MAX past the root, and 0 if a step fails.
 */
uint64_t cursor_climb(struct cursor cursor, uint64_t sp);

/* Tests the page of the cursor's code in the running process, and remembers the answer. */
bool cursor_page_passes(const struct cursor *cursor,
                        bool (*test)(const struct cursor *cursor, uint64_t page));

/* Gives the frame that `slot` would return to, if that holds a return address in a file. */
bool search_candidate_at(const struct cursor *cursor, const struct search *search, uint64_t slot,
                         struct cursor *candidate);

/* Finds the nearest candidate, at `slot` or above, and leaves `slot` just past it. */
bool search_next_candidate(const struct cursor *cursor, const struct search *search, uint64_t *slot,
                           struct cursor *candidate);

/* Finds the nearest candidate that has callers. If others have too, and are not among them, any may be the
 * live one, and only the frames that all share are certain. */
enum finding search_entry(const struct cursor *cursor, struct search search, struct cursor *entry);

/* Each compiler's own search, from a cursor in generated code. */
enum finding pcre_find_entry(const struct cursor *cursor, struct cursor *entry);
enum finding luajit_find_entry(const struct cursor *cursor, struct cursor *entry);
bool erlang_find_entry(const struct cursor *cursor, struct cursor *entry);
