#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_BLOCK_SIZE = 1024,
    USUAL_BLOCK_SIZE = 64 * 1024,
};

struct arena_block {
    struct arena_block *older;
    size_t size;
    uint8_t bytes[];
};

void arena_deinit(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *block = arena->newest;

        arena->newest = block->older;
        free(block);
    }
    arena->used = 0;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    struct arena_block *block = arena->newest;

    if (size > SIZE_MAX / 2)
        return NULL;
    size = align_up(size, 8);
    if (!block || block->size - arena->used < size) {
        const size_t block_size =
            MAX(size, block ? MIN(block->size * 2, USUAL_BLOCK_SIZE) : FIRST_BLOCK_SIZE);

        block = calloc(1, sizeof(*block) + block_size);
        if (!block)
            return NULL;
        block->older = arena->newest;
        block->size = block_size;
        *arena = (struct arena){.newest = block};
    }
    arena->used += size;
    return block->bytes + arena->used - size;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
    void *copy = arena_alloc(arena, size + 1);

    return copy && size ? memcpy(copy, bytes, size) : copy;
}

char *arena_string(struct arena *arena, const char *string)
{
    return arena_copy(arena, string, strlen(string));
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return NULL;

    char *copy = arena_string(arena, text);
    free(text);
    return copy;
}
