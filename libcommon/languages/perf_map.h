/* The names that a JIT compiler gives its code, in perf's format:
 * a line "START SIZE NAME" for each piece, in hex. */
#pragma once

#include "base/error.h"
#include "base/range_tree.h"
#include "base/reader.h"

/* All zeros is an empty one. */
struct perf_map {
    struct range_tree names;
    struct arena arena;
    size_t entry_count;
    size_t replaced_count; /* entries that took the place of others */
};

void perf_map_deinit(struct perf_map *map);

/*
 * Adds the whole lines of `text`, each hiding what it overlaps, and sets `used` to their length. A line that
 * makes no sense is passed over.
 */
struct error *perf_map_add(struct perf_map *map, struct bytes text, size_t *used);

/* Returns the name of the code at `address`, or NULL. */
const char *perf_map_find(const struct perf_map *map, uint64_t address);
