/* The user-space half of bpf/lib/outer_pages.h: holds a deep stack's outer pages until its record comes. */
#pragma once

#include "base/error.h"
#include "base/reader.h"
#include "base/vector.h"
#include "bpf/abi/records.h"

enum {
    MAX_PENDING_STACKS = 16, /* that CPUs send at one time, or whose records were lost or unwanted */
};

NAMED_VECTOR(stack_bytes, uint8_t);

struct pending_stack {
    uint64_t id; /* 0 if it is free */
    uint64_t begun;
    uint64_t end; /* of the last span that has bytes */
    VECTOR(struct stack_span) spans;
    struct stack_bytes bytes;
};

/* All zeros is an empty one. */
struct outer_pages {
    struct pending_stack pending[MAX_PENDING_STACKS];
    uint64_t begun; /* stacks so far */
    struct stack_copy joined;
    struct stack_bytes joined_bytes;
};

void outer_pages_deinit(struct outer_pages *pages);

/* Takes a record of type RECORD_OUTER_PAGE. */
struct error *outer_pages_add(struct outer_pages *pages, struct bytes record);

/* If `copy` has outer pages, points it and its `bytes` to a copy that includes them, until the next call. */
struct error *outer_pages_join(struct outer_pages *pages, const struct stack_copy **copy,
                               struct bytes *bytes);
