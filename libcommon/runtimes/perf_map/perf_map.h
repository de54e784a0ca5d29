/*
 * The names that a JIT compiler gives its code, in perf's format: a line "START SIZE NAME" for each piece, in
 * hex. A later line may give the same address another name. Lines have no timestamps, so the reader supplies
 * the interval in which they were written.
 */
#pragma once

#include "base/clock.h"
#include "base/range_tree.h"
#include "base/reader.h"

#define ALL_TIME ((struct time_span){0, UINT64_MAX})

/* All zeros is an empty one. */
struct perf_map {
    struct range_tree entries; /* the latest for each address */
    struct arena arena;
    size_t entry_count;
    size_t replaced_count; /* entries that took the place of others */
};

void perf_map_deinit(struct perf_map *map);

/*
 * Adds the whole lines of `text`, each replacing what it overlaps, and sets `used` to their length. A line
 * that is malformed is skipped. `written` must live as long as the map.
 */
struct error *perf_map_add(struct perf_map *map, struct bytes text, const struct time_span *written,
                           size_t *used);

/* What a map said of an address during some time. */
struct perf_name {
    const char *name; /* NULL if it had none, or may have had several */
    bool is_ambiguous;
    bool is_certain; /* it had `name` all along, and not only towards the end */
};

struct perf_name perf_map_find(const struct perf_map *map, uint64_t address, struct time_span when);
