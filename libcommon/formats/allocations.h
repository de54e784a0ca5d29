/* memleak's text: the stacks with most outstanding, and how each has grown since the last report. */
#pragma once

#include "base/map.h"
#include "formats/format.h"

enum allocation_order {
    BY_SIZE,
    BY_COUNT,
    BY_GROWTH,
};

struct allocation_style {
    uint64_t top;
    enum allocation_order order;
    const char *nouns;   /* "allocations" or "pages" */
    struct text listing; /* lines that go before the stacks */
    bool has_reported;
    struct map previous; /* the last report's entries, by the hash of their text */
};

void allocation_style_deinit(struct allocation_style *style);

/* It is no --format, and needs the style's `allocations`. */
extern const struct format allocation_format;
