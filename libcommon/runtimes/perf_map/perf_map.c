#include "runtimes/perf_map/perf_map.h"

#include <ctype.h>
#include <string.h>

enum {
    MAX_NAME = 512,
    MAX_HISTORY = 4096, /* of replaced ranges that one look-up goes through */
};

struct entry {
    const char *name;
    const struct time_span *written;
    const struct replaced *replaced;
};

/* A range as it was before an entry covered some of it. */
struct replaced {
    struct range range;
    const struct replaced *next;
};

void perf_map_deinit(struct perf_map *map)
{
    range_tree_deinit(&map->entries);
    arena_deinit(&map->arena);
}

static struct error *cover(struct perf_map *map, uint64_t start, uint64_t end, struct entry *entry)
{
    for (struct range *old; (old = range_tree_find(&map->entries, start, end));) {
        const struct range was = *old;
        const struct replaced replaced = {was, entry->replaced};

        TRY_ALLOC(entry->replaced = arena_copy(&map->arena, &replaced, sizeof(replaced)));
        if (was.start < start)
            old->end = start;
        else
            range_tree_remove(&map->entries, old);
        if (was.end > end)
            TRY_ALLOC(range_tree_add(&map->entries, &map->arena, (struct range){end, was.end, was.value}));
    }
    TRY_ALLOC(range_tree_add(&map->entries, &map->arena, (struct range){start, end, entry}));
    map->entry_count++;
    map->replaced_count += entry->replaced != NULL;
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

static struct error *add_line(struct perf_map *map, const uint8_t *next, const uint8_t *end,
                              const struct time_span *written)
{
    uint64_t start, size;

    while (end > next && isspace(end[-1]))
        end--;
    if (!take_hex(&next, end, &start) || !take_hex(&next, end, &size) || !size || start + size < start ||
        !*next)
        return NULL;

    const char *name = arena_copy(&map->arena, next, MIN((size_t)(end - next), MAX_NAME));
    struct entry *entry = arena_alloc(&map->arena, sizeof(*entry));
    TRY_ALLOC(name && entry);
    *entry = (struct entry){.name = name, .written = written};
    return cover(map, start, start + size, entry);
}

struct error *perf_map_add(struct perf_map *map, struct bytes text, const struct time_span *written,
                           size_t *used)
{
    *used = 0;
    for (const uint8_t *end; *used < text.size && (end = memchr(text.data + *used, '\n', text.size - *used));
         *used = (size_t)(end - text.data) + 1)
        TRY(add_line(map, text.data + *used, end, written));
    return NULL;
}

struct perf_name perf_map_find(const struct perf_map *map, uint64_t address, struct time_span when)
{
    const struct range *latest = range_tree_find(&map->entries, address, address + 1);
    const struct replaced *next = latest ? &(struct replaced){.range = *latest} : NULL;
    const char *name = NULL;

    for (size_t steps = 0; next; steps++) {
        const struct entry *entry = next->range.value;

        if (steps == MAX_HISTORY)
            return (struct perf_name){.is_ambiguous = true};
        if (address < next->range.start || address >= next->range.end) {
            next = next->next;
            continue;
        }
        if (entry->written->from < when.until) {
            if (name && strcmp(name, entry->name) != 0)
                return (struct perf_name){.is_ambiguous = true};
            name = entry->name;
            if (entry->written->until <= when.from)
                return (struct perf_name){.name = name, .is_certain = true};
        }
        next = entry->replaced;
    }
    return (struct perf_name){.name = name};
}
