/* Ranges of ELF addresses that may nest or overlap, each with an owner: a unit, a function or a call. */
#pragma once

#include "base/vector.h"

struct code_span {
    uint64_t start;
    uint64_t end;
    uint64_t owner; /* any number that grows in the order of the file */
    uint64_t reach; /* the largest `end` up to here, which bounds the search */
};

NAMED_VECTOR(spans, struct code_span);

/* Which owner gets an address that several claim. */
enum span_choice {
    SPAN_FIRST, /* of the copies of a template, the linker keeps the first and points the rest at it */
    SPAN_LAST,  /* a child comes after its parent, so this is the innermost */
};

/* Call after the last span is added and before the first search. */
void spans_seal(struct spans *spans);

/* Returns each span that holds `elf_address` in turn, and then NULL. `previous` is NULL at first. */
const struct code_span *spans_next(const struct spans *spans, uint64_t elf_address,
                                   const struct code_span *previous);

/* Returns the span that holds `elf_address`, or NULL. */
const struct code_span *spans_find(const struct spans *spans, uint64_t elf_address, enum span_choice choice);
