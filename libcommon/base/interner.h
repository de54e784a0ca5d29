/*
 * Keeps one copy of each distinct byte string, and numbers them from 0 in order of arrival, so that a vector
 * indexed by that number is a hash table with any key. All zeros is an empty one.
 */
#pragma once

#include "base/arena.h"
#include "base/vector.h"

struct interned {
    const void *bytes; /* aligned to 8, followed by a NUL, and never moved */
    uint32_t size;
    uint32_t hash;
};

struct interner {
    VECTOR(struct interned) entries; /* by id */
    uint32_t *slots;                 /* id + 1, or 0 if free */
    size_t slot_count;
    struct arena storage;
};

void interner_deinit(struct interner *interner);

/* Finds the id of `bytes`, if they were added. */
bool interner_find(const struct interner *interner, const void *bytes, size_t size, uint32_t *id);

/* Finds the id of `bytes`, adding them if they are new. False if memory ran out. */
MUST_USE bool interner_add(struct interner *interner, const void *bytes, size_t size, uint32_t *id);

/* Returns the one copy of `string`, or NULL if memory ran out. */
const char *interner_string(struct interner *interner, const char *string);
