/* The latest samples and waits of threads that were in timed calls, and what they say of one call's time. */
#pragma once

#include "base/map.h"
#include "bpf/abi/timed_calls.h"
#include "sample/sample.h"

enum {
    CALL_SAMPLE_RATE = 999,
};

/* All zeros is an empty one. */
struct call_pieces {
    struct call_piece *ring;
    uint64_t added;
    struct map open_waits; /* by tid */
};

void call_pieces_deinit(struct call_pieces *pieces);

/* Takes a record of any kind, in the order that they came. `stack` may be NULL. */
struct error *call_pieces_add(struct call_pieces *pieces, const struct event_header *header,
                              const struct call_section *record, const struct stack *stack);

enum call_part_kind {
    PART_ON_CPU,
    PART_BLOCKED,
    PART_PREEMPTED,
    PART_UNSEEN, /* the goroutine was parked, or the pieces were lost */
    PART_INNER_CALL,
};

struct call_part {
    enum call_part_kind kind;
    const struct stack *stack; /* NULL if there is none; lasts until the next piece is added */
    uint64_t time;
};

NAMED_VECTOR(call_parts, struct call_part);

/*
 * Appends parts that add up to the call's length. Waits are exact, and the samples share the rest, as far as
 * they can stand for it. Calls that were added, and lie within this one, are parts only if that's asked for.
 */
struct error *call_pieces_split(const struct call_pieces *pieces, const struct event_header *header,
                                const struct call_section *call, bool has_inner_calls,
                                struct call_parts *parts);
