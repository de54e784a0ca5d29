#include "languages/perf_map.h"

#include <ctype.h>
#include <search.h>
#include <string.h>

enum {
    MAX_NAME = 512,
};

struct piece {
    uint64_t start;
    uint64_t end;
    const char *name;
};

static void leave_to_arena(void *piece)
{
    (void)piece;
}

void perf_map_deinit(struct perf_map *map)
{
    tdestroy(map->tree, leave_to_arena);
    arena_deinit(&map->arena);
}

/* Pieces that overlap compare equal. */
static int compare_pieces(const void *left, const void *right)
{
    const struct piece *a = left, *b = right;

    return (a->start >= b->end) - (a->end <= b->start);
}

static struct piece *any_overlap(const struct perf_map *map, const struct piece *piece)
{
    struct piece *const *found = (struct piece **)tfind(piece, &map->tree, compare_pieces);

    return found ? *found : NULL;
}

static bool insert(struct perf_map *map, struct piece piece)
{
    const struct piece *copy = arena_copy(&map->arena, &piece, sizeof(piece));

    return copy && tsearch(copy, &map->tree, compare_pieces);
}

static struct error *cover(struct perf_map *map, struct piece piece)
{
    for (struct piece *old; (old = any_overlap(map, &piece));) {
        const struct piece was = *old;

        map->replaced_count++;
        if (was.start < piece.start)
            old->end = piece.start;
        else
            tdelete(old, &map->tree, compare_pieces);
        if (was.end > piece.end)
            TRY_ALLOC(insert(map, (struct piece){piece.end, was.end, was.name}));
    }
    TRY_ALLOC(insert(map, piece));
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

    const char *name = arena_copy(&map->arena, next, MIN((size_t)(end - next), MAX_NAME));
    TRY_ALLOC(name);
    return cover(map, (struct piece){start, start + size, name});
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
    const struct piece *piece =
        address == UINT64_MAX ? NULL : any_overlap(map, &(struct piece){address, address + 1, NULL});

    return piece ? piece->name : NULL;
}
