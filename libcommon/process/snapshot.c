#include "process/snapshot.h"

#include "base/arena.h"
#include "base/file.h"
#include "process/mapped_file.h"
#include "process/process_memory.h"

enum {
    BLOCK_SIZE = 4096,
    MAX_BLOCKS = 64, /* that are compared, evenly spread */
    TOLERANCE = 64,  /* one in so many bytes may differ: breakpoints are copied too */
    MAX_PIECES = 4,  /* anonymous mappings into which one copy may be split */
};

static bool block_matches(uint32_t tid, const struct mapping *mapping, uint64_t position)
{
    const size_t size = MIN(BLOCK_SIZE, mapping->end - mapping->start - position);
    uint8_t in_file[BLOCK_SIZE], in_memory[BLOCK_SIZE];
    size_t differences = 0;

    if (process_memory_read(tid, mapping->start + position, in_memory, size) != size ||
        !file_read_at(mapping->module->object->fd, in_file, size, mapping->file_offset + position))
        return false;
    for (size_t i = 0; i < size; i++)
        differences += in_file[i] != in_memory[i];
    return differences <= size / TOLERANCE;
}

bool text_copy_check(uint32_t tid, const struct mapping *mapping)
{
    const struct object *object = mapping->module->object;
    const uint64_t file_start = mapping->start - mapping->file_offset;
    bool has_code = false;

    if (!object)
        return false;
    VECTOR_FOR_EACH (segment, &object->segments) {
        const uint64_t start = file_start + segment->p_offset;
        const struct mapping code = mapping_clip(*mapping, start, start + segment->p_filesz);
        const uint64_t size = segment_is_code(segment) ? code.end - code.start : 0;

        for (uint64_t position = 0; position < size; position += MAX(size / MAX_BLOCKS, BLOCK_SIZE))
            if (!block_matches(tid, &code, position))
                return false;
        has_code |= size > 0;
    }
    return has_code;
}

static bool find_with_bias(uint32_t tid, const struct mapping *anonymous, const struct module *module,
                           uint64_t bias, struct mapping *copy)
{
    const uint64_t page = (uint64_t)getpagesize();

    VECTOR_FOR_EACH (segment, &module->object->segments) {
        const uint64_t start = bias + segment->p_vaddr;
        const struct mapping loaded = {.start = start - start % page,
                                       .end = align_up(start + segment->p_filesz, page),
                                       .file_offset = segment->p_offset - start % page,
                                       .module = module};

        *copy = mapping_clip(loaded, anonymous->start, anonymous->end);
        if (segment_is_code(segment) && text_copy_check(tid, copy))
            return true;
    }
    return false;
}

/* Finds the part of `anonymous` that is a copy of the code of a file, given any other mapping of that. */
static bool text_copy_find(uint32_t tid, const struct mapping *anonymous, const struct mapping *neighbour,
                           struct mapping *copy)
{
    const struct object *object = neighbour->module ? neighbour->module->object : NULL;

    if (!object)
        return false;
    /* Every segment is tried: two may share the neighbour's page, or it may be a gap between them. */
    VECTOR_FOR_EACH (segment, &object->segments) {
        const uint64_t bias =
            neighbour->start - (neighbour->file_offset - segment->p_offset + segment->p_vaddr);

        if (segment->p_type == PT_LOAD && find_with_bias(tid, anonymous, neighbour->module, bias, copy))
            return true;
    }
    return false;
}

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

/* A text copy lies between the remaining mappings of its file. This tries the nearest in one direction. */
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
