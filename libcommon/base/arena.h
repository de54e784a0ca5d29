/* Many small allocations that are freed together. All zeros is an empty arena. */
#pragma once

#include "base/macros.h"

struct arena {
    struct arena_block *newest;
    size_t used; /* bytes of the newest block */
};

void arena_deinit(struct arena *arena);

/* Returns zeroed memory, aligned to 8 bytes, or NULL. */
void *arena_alloc(struct arena *arena, size_t size);

/* Returns a copy of `bytes` with a NUL after it, or NULL. */
void *arena_copy(struct arena *arena, const void *bytes, size_t size);

/* Returns a copy of `string`, or NULL. */
char *arena_string(struct arena *arena, const char *string);

/* Returns the formatted text, or NULL. */
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);
