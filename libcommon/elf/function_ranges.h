/* Where functions begin and end, by the unwind data.
 * Stripping keeps that, so it holds for nameless code too. */
#pragma once

#include "elf/object.h"

struct function_range {
    uint64_t start; /* ELF addresses */
    uint64_t end;
};

NAMED_VECTOR(function_ranges, struct function_range);

/* Adds the ranges in .eh_frame and .debug_frame, as far as they can be read. */
struct error *function_ranges_read(const struct object *object, struct function_ranges *ranges);

/* Returns the range that holds `elf_address`, or NULL. */
const struct function_range *function_ranges_find(const struct function_ranges *ranges, uint64_t elf_address);
