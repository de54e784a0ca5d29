#include "process/snapshot.h"

#include "base/arena.h"
#include "process/mapped_file.h"
#include "process/text_copy.h"

enum {
    MAX_PIECES = 4, /* that one copy is looked for in */
};

struct line {
    struct mapping_record record;
    struct mapping mapping; /* if it is code */
};

struct listing {
    struct module_cache *modules;
    VECTOR(struct line) lines;
    struct arena paths;
};

static void listing_deinit(struct listing *listing)
{
    free(listing->lines.items);
    arena_deinit(&listing->paths);
}

static struct error *add_line(void *context, const struct mapping_record *record)
{
    struct listing *listing = context;
    struct line line = {.record = *record};

    if (!record->is_data)
        TRY(module_cache_resolve(listing->modules, record, &line.mapping));
    TRY_ALLOC(line.record.path = arena_string(&listing->paths, record->path));
    TRY_ALLOC(VECTOR_PUSH(&listing->lines, line));
    return NULL;
}

static bool is_anonymous_code(const struct line *line)
{
    return !line->record.is_data && !line->mapping.module;
}

/* A copy lies between what is left of its file. This tries the nearest mapping in one direction. */
static struct error *find_copy(const struct listing *listing, size_t index, int direction,
                               struct mapping *copy)
{
    const struct line *anonymous = &listing->lines.items[index];

    for (int distance = 1; distance <= MAX_PIECES && (index += (size_t)direction) < listing->lines.count;
         distance++) {
        const struct line *line = &listing->lines.items[index];
        struct mapping neighbour = line->mapping, found;

        if (is_anonymous_code(line))
            continue;
        if (line->record.is_data && !mapped_file_is_memory(line->record.path))
            TRY(module_cache_resolve(listing->modules, &line->record, &neighbour));
        if (text_copy_find(anonymous->record.tid, &anonymous->mapping, &neighbour, &found))
            *copy = found;
        break;
    }
    return NULL;
}

static struct error *take(int proc, struct module_cache *modules, uint32_t pid, bool only_copies,
                          struct mappings *mappings)
{
    SCOPED(listing) struct listing listing = {.modules = modules};

    TRY(procfs_visit_all_mappings(proc, pid, add_line, &listing));
    for (size_t i = 0; i < listing.lines.count; i++) {
        const struct line *line = &listing.lines.items[i];
        struct mapping copy = {0};

        for (int direction = -1; direction <= 1 && is_anonymous_code(line) && !copy.module; direction += 2)
            TRY(find_copy(&listing, i, direction, &copy));
        if (copy.module)
            TRY_ALLOC(VECTOR_PUSH(mappings, copy));
        if (!only_copies && !line->record.is_data)
            TRY_ALLOC(VECTOR_PUSH(mappings, line->mapping));
    }
    return NULL;
}

struct error *snapshot_take(int proc, struct module_cache *modules, uint32_t pid, struct mappings *mappings)
{
    return take(proc, modules, pid, false, mappings);
}

struct error *snapshot_text_copies(int proc, struct module_cache *modules, uint32_t pid,
                                   struct mappings *mappings)
{
    return take(proc, modules, pid, true, mappings);
}
