/* What has been read from an object, for object_range() and object_section_bytes(). It grows even while the
 * object is const. */
#pragma once

#include "base/arena.h"
#include "base/macros.h"
#include "base/map.h"

/*
 * How much memory one file may cost.
 *
 * Holes and compression let a file claim gigabytes at no cost to its owner. So what is read from it and
 * unpacked, all together, is bounded by a multiple of the bytes that it really holds; and by base/memory.h.
 */

enum {
    READ_BUDGET_BASE = 8 << 20,
    READ_BUDGET_PER_BYTE = 32, /* glibc's debug files cost 3 to 14 */
};

/* Start with only `fd` set. */
struct read_budget {
    int fd;
    uint64_t total; /* 0 until it is needed */
    uint64_t spent;
    bool has_refused;
    uint64_t beyond_memory_limit; /* the most bytes that were refused only for base/memory.h */
};

/* Whether there is room for `size` bytes that will soon be freed. */
bool read_budget_covers(struct read_budget *budget, uint64_t size);

/* The same for bytes that stay, which it then counts. */
bool read_budget_spend(struct read_budget *budget, uint64_t size);

/* Returns how many of `size` bytes are worth passing over, in a search or for a checksum. */
uint64_t read_budget_scan_size(struct read_budget *budget, uint64_t size);

struct read_cache {
    struct read_budget budget;
    struct map ranges;   /* by file offset: the longest that was asked for */
    struct map sections; /* by number: those that were paid for, and whether they could then be read */
    struct arena bytes;  /* of the ranges, and of sections that libelf could not decompress */
};

void read_cache_free(struct read_cache *cache);
