/* Keeps the frames that have their names from the start, as an interpreter's and a JIT compiler's do: each
 * distinct one once. */
#pragma once

#include "base/interner.h"
#include "base/map.h"
#include "symbols/symbolizer.h"

#define MAX_FRAME_NAMES 250000
#define MAX_FRAME_NAMES_SIZE (64 << 20)
#define TOO_MANY_NAMES "[too many names]"

/* All zeros is an empty set. It must outlive the symbolizer that gets its frames. */
struct frame_names {
    struct interner strings;
    struct interner keys;
    VECTOR(const struct named_frame *) frames; /* by key */
    struct arena arena;
    size_t size;       /* of the strings, keys and inlined calls, in bytes */
    size_t added_size; /* these three of the frame in hand */
    VECTOR(uint64_t) key;
    VECTOR(struct symbol) symbols;
};

/* Leaves it empty. */
void frame_names_deinit(struct frame_names *names);

/* Whether it is well on the way to its limit. */
bool frame_names_are_many(const struct frame_names *names);

/*
 * Keeps the runtimes, symbols and signature of `frame`, and its offset. That is 0, or the address of its code
 * if a perf map that is written after the fact may yet rename it. A program can make up names without end, so
 * past a limit a new one gives a nameless frame.
 */
struct error *frame_names_add(struct frame_names *names, const struct named_frame *frame,
                              const struct named_frame **result);

/* `moves` maps frames by their addresses. Each that `names` has is added to `fresh`, and mapped to that copy.
 */
struct error *frame_names_carry(const struct frame_names *names, struct map *moves,
                                struct frame_names *fresh);

static inline struct frame frame_of_name(const struct named_frame *named)
{
    return (struct frame){.kind = FRAME_NAMED, .offset = (uintptr_t)named};
}
