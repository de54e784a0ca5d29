/* A hash table from 64-bit numbers to pointers. It does not own the values. All zeros is an empty one. */
#pragma once

#include "base/macros.h"

struct map_slot {
    uint64_t key;
    void *value; /* NULL in a free slot */
};

struct map {
    struct map_slot *slots;
    size_t capacity; /* zero or a power of two */
    size_t count;
};

/* Declares `slot` as a pointer to each used slot in turn. The map must not change meanwhile. */
#define MAP_FOR_EACH(slot, map) \
    for (const struct map_slot *slot = map_next(map, NULL); slot; slot = map_next(map, slot))

void map_deinit(struct map *map);

/* Also passes each value to free(). */
void map_deinit_with_values(struct map *map);

/* Returns the value under `key`, or NULL. */
void *map_get(const struct map *map, uint64_t key);

/* Stores `value`, which is not NULL, in place of any earlier one. False if memory ran out. */
MUST_USE bool map_put(struct map *map, uint64_t key, void *value);

/* Returns the value that was under `key`, or NULL. */
void *map_remove(struct map *map, uint64_t key);

/* Returns the first used slot past `slot`, or the very first if `slot` is NULL. */
const struct map_slot *map_next(const struct map *map, const struct map_slot *slot);
