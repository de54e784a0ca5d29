/* What has been read from an object, for object_range() and object_section_bytes(). It grows even while the
 * object is const. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "elf/allowance.h"

struct object_parts {
    struct allowance allowance;
    struct map ranges;   /* by file offset: the longest that was asked for */
    struct map sections; /* by number: those that were paid for, and whether they could then be read */
    struct arena bytes;  /* of the ranges, and of sections that libelf could not decompress */
};

void object_parts_free(struct object_parts *parts);
