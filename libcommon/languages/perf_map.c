#include "languages/perf_map.h"

#include <ctype.h>
#include <string.h>

enum {
    MAX_NAME = 512,
};

void perf_map_deinit(struct perf_map *map)
{
    range_tree_deinit(&map->names);
    arena_deinit(&map->arena);
}

static struct error *cover(struct perf_map *map, struct range piece)
{
    for (struct range *old; (old = range_tree_find(&map->names, piece.start, piece.end));) {
        const struct range was = *old;

        map->replaced_count++;
        if (was.start < piece.start)
            old->end = piece.start;
        else
            range_tree_remove(&map->names, old);
        if (was.end > piece.end)
            TRY_ALLOC(
                range_tree_add(&map->names, &map->arena, (struct range){piece.end, was.end, was.value}));
    }
    TRY_ALLOC(range_tree_add(&map->names, &map->arena, piece));
    map->entry_count++;
    return NULL;
}

/* Takes a number, with or without "0x", and the blanks after it. */
static bool take_hex(const uint8_t **next, const uint8_t *end, uint64_t *number)
{
    const uint8_t *start = *next + (end - *next > 2 && !strncasecmp((const char *)*next, "0x", 2) ? 2 : 0),
                  *digit = start;

    for (*number = 0; digit < end && isxdigit(*digit) && !(*number >> 60); digit++)
        *number = *number << 4 | (uint64_t)(isdigit(*digit) ? *digit - '0' : tolower(*digit) - 'a' + 10);
    for (*next = digit; *next < end && isblank(**next);)
        ++*next;
    return digit > start && *next > digit;
}

static struct error *add_line(struct perf_map *map, const uint8_t *next, const uint8_t *end)
{
    uint64_t start, size;

    while (end > next && isspace(end[-1]))
        end--;
    if (!take_hex(&next, end, &start) || !take_hex(&next, end, &size) || !size || start + size < start ||
        !*next)
        return NULL;

    char *name = arena_copy(&map->arena, next, MIN((size_t)(end - next), MAX_NAME));
    TRY_ALLOC(name);
    return cover(map, (struct range){start, start + size, name});
}

struct error *perf_map_add(struct perf_map *map, struct bytes text, size_t *used)
{
    *used = 0;
    for (const uint8_t *end; *used < text.size && (end = memchr(text.data + *used, '\n', text.size - *used));
         *used = (size_t)(end - text.data) + 1)
        TRY(add_line(map, text.data + *used, end));
    return NULL;
}

const char *perf_map_find(const struct perf_map *map, uint64_t address)
{
    const struct range *piece = range_tree_find(&map->names, address, address + 1);

    return piece ? piece->value : NULL;
}
