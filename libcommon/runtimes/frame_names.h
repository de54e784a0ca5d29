/* Keeps the frames that have their names from the start, as an interpreter's and a JIT compiler's do: each
 * distinct one once. */
#pragma once

#include "base/interner.h"
#include "symbols/symbolizer.h"

#define MAX_FRAME_NAMES 250000
#define TOO_MANY_NAMES "[too many names]"

/* All zeros is an empty set. It must outlive the symbolizer that gets its frames. */
struct frame_names {
    struct interner strings;
    struct interner keys;
    VECTOR(const struct named_frame *) frames; /* by key */
    struct arena arena;
};

void frame_names_deinit(struct frame_names *names);

/* Keeps the runtimes and the `physical` symbol of `frame`. A program can make up names without end, so past a
 * limit a new one gives a nameless frame. */
struct error *frame_names_add(struct frame_names *names, const struct named_frame *frame,
                              const struct named_frame **result);

static inline struct frame frame_of_name(const struct named_frame *named)
{
    return (struct frame){.kind = FRAME_NAMED, .offset = (uintptr_t)named};
}
