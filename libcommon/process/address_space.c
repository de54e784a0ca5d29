/*
 * A search tree of disjoint ranges, each with the list of what has occupied it, newest first.
 * A list only grows at its head and loses its oldest, so the two halves of a split range share theirs.
 */
#include "process/address_space.h"

#include "base/map.h"
#include "base/range_tree.h"
#include "process/special_mapping.h"

struct occupant {
    uint64_t since;
    const struct module *module;
    uint64_t bias; /* address minus file offset */
    struct occupant *previous;
    bool has_lost_past; /* what came before it has been forgotten */
};

struct address_space {
    struct range_tree ranges; /* whose values are their newest occupants */
    struct arena arena;
    struct map modules;           /* a set */
    struct address_space *parent; /* answers, as of `fork_time`, for what this one has not mapped itself */
    uint64_t fork_time;
    size_t references;
    uint64_t first_fork;  /* of the spaces that refer to this one */
    uint64_t replaced_at; /* the earliest time at which a file that is still remembered was replaced; or 0 */
};

struct address_space *address_space_new(void)
{
    struct address_space *space = calloc(1, sizeof(*space));

    if (space)
        space->references = 1;
    return space;
}

struct address_space *address_space_fork(struct address_space *parent, uint64_t time)
{
    struct address_space *space = address_space_new();

    if (space) {
        space->parent = parent;
        space->fork_time = time;
        parent->first_fork = parent->references++ == 1 ? time : MIN(parent->first_fork, time);
    }
    return space;
}

void address_space_free(struct address_space *space)
{
    while (space && --space->references == 0) {
        struct address_space *parent = space->parent;

        range_tree_deinit(&space->ranges);
        arena_deinit(&space->arena);
        map_deinit(&space->modules);
        free(space);
        space = parent;
    }
}

static struct range *lowest_overlap(const struct address_space *space, uint64_t start, uint64_t end)
{
    struct range *lowest = NULL;

    for (struct range *range; (range = range_tree_find(&space->ranges, start, end)); end = range->start)
        lowest = range;
    return lowest;
}

/* Makes sure that no range straddles `address`. */
static struct error *split_at(struct address_space *space, uint64_t address)
{
    struct range *lower = range_tree_find(&space->ranges, address, address + 1);

    if (lower && lower->start < address) {
        const struct range upper = {.start = address, .end = lower->end, .value = lower->value};

        lower->end = address;
        TRY_ALLOC(range_tree_add(&space->ranges, &space->arena, upper));
    }
    return NULL;
}

static struct error *occupy(struct address_space *space, struct range *range, const struct mapping *mapping,
                            uint64_t time)
{
    struct occupant *previous = range->value;
    const uint64_t bias = mapping->module ? mapping->start - mapping->file_offset : 0;

    /* A JIT compiler reports the same memory each time that it changes the protection. */
    if (previous && previous->module == mapping->module && previous->bias == bias)
        return NULL;

    struct occupant *occupant = arena_alloc(&space->arena, sizeof(*occupant));
    TRY_ALLOC(occupant);
    *occupant =
        (struct occupant){.since = time, .module = mapping->module, .bias = bias, .previous = previous};
    range->value = occupant;
    if (previous && previous->module && !space->replaced_at)
        space->replaced_at = time;
    return NULL;
}

/* Puts `mapping` in the gaps that it covers and, if `replace`, in the ranges too. */
static struct error *cover(struct address_space *space, const struct mapping *mapping, uint64_t time,
                           bool replace)
{
    if (mapping->module)
        TRY_ALLOC(map_put(&space->modules, (uintptr_t)mapping->module, (void *)mapping->module));
    for (uint64_t next = mapping->start; next < mapping->end;) {
        struct range *range = lowest_overlap(space, next, mapping->end);
        const bool gap = !range || range->start > next;

        if (gap) {
            range = range_tree_add(&space->ranges, &space->arena,
                                   (struct range){.start = next, .end = range ? range->start : mapping->end});
            TRY_ALLOC(range);
        }
        if (gap || replace)
            TRY(occupy(space, range, mapping, time));
        next = range->end;
    }
    return NULL;
}

struct error *address_space_map(struct address_space *space, const struct mapping *mapping, uint64_t time)
{
    TRY(split_at(space, mapping->start));
    TRY(split_at(space, mapping->end));
    return cover(space, mapping, time, true);
}

struct error *address_space_fill(struct address_space *space, const struct mapping *mapping)
{
    return cover(space, mapping, 0, false);
}

static const struct occupant *find_occupant(const struct address_space *space, uint64_t address,
                                            uint64_t time)
{
    static const struct occupant forgotten;

    for (; space; time = space->fork_time, space = space->parent) {
        const struct range *range = range_tree_find(&space->ranges, address, address + 1);

        for (const struct occupant *it = range ? range->value : NULL; it; it = it->previous)
            if (it->since <= time || it->has_lost_past)
                return it->since <= time ? it : &forgotten;
    }
    return NULL;
}

bool address_space_locate(const struct address_space *space, uint64_t address, bool after_call, uint64_t time,
                          struct frame *frame)
{
    const struct occupant *occupant = find_occupant(space, address - after_call, time);
    struct occupant fixed = {0};

    if (!occupant && (fixed.module = special_mapping_at(address, &fixed.bias)))
        occupant = &fixed;
    *frame = (struct frame){.kind = occupant ? FRAME_ANONYMOUS : FRAME_UNKNOWN,
                            .offset = address,
                            .address = address,
                            .after_call = after_call};
    if (occupant && occupant->module) {
        frame->kind = FRAME_FILE;
        frame->module = occupant->module;
        frame->offset = address - occupant->bias;
    }
    return occupant;
}

bool address_space_still_has(const struct address_space *space, const struct frame *frame, uint64_t time,
                             uint64_t until)
{
    const struct occupant *occupant = find_occupant(space, frame->address - frame->after_call, until);

    if (!occupant)
        return frame->kind == FRAME_UNKNOWN || special_mapping_at(frame->address, &(uint64_t){0});
    return occupant->since <= time && occupant->module == frame->module &&
           frame->address - occupant->bias == frame->offset;
}

void address_space_neighbours(const struct address_space *space, uint64_t address, uint64_t time,
                              struct frame *below, struct frame *above)
{
    uint64_t low = 0, high = UINT64_MAX;

    for (const struct address_space *part = space; part; part = part->parent) {
        for (const struct range *range; (range = range_tree_find(&part->ranges, low, address + 1));)
            low = range->end;
        for (const struct range *range; (range = range_tree_find(&part->ranges, address + 1, high));)
            high = range->start;
    }
    address_space_locate(space, MIN(low - 1, address), false, time, below);
    address_space_locate(space, high, false, time, above);
}

struct listing {
    const struct address_space *space;
    struct loaded_modules *list;
    bool failed;
};

static void list_range(const struct range *range, void *context)
{
    const struct occupant *occupant = range->value;
    struct listing *listing = context;
    struct loaded_module loaded = {.since = occupant ? occupant->since : 0};

    if (address_space_locate(listing->space, range->start, false, UINT64_MAX, &loaded.start) &&
        loaded.start.module)
        listing->failed |= !VECTOR_PUSH(listing->list, loaded);
}

static int oldest_first(const void *a, const void *b)
{
    return COMPARE(((const struct loaded_module *)a)->since, ((const struct loaded_module *)b)->since);
}

struct error *address_space_list(const struct address_space *space, struct loaded_modules *list)
{
    struct listing listing = {.space = space, .list = list};

    list->count = 0;
    for (; space; space = space->parent)
        range_tree_visit(&space->ranges, list_range, &listing);
    TRY_ALLOC(!listing.failed);
    VECTOR_SORT(list, oldest_first);
    return NULL;
}

struct forgetting {
    struct address_space *space;
    uint64_t horizon;
    bool failed;
};

static void forget_in_range(const struct range *range, void *context)
{
    struct forgetting *forgetting = context;
    struct address_space *space = forgetting->space;

    for (struct occupant *it = range->value; it; it = it->previous) {
        if (it->module)
            forgetting->failed |= !map_put(&space->modules, (uintptr_t)it->module, (void *)it->module);
        if (it->since <= forgetting->horizon)
            it->has_lost_past |= TAKE(it->previous) != NULL;
        else if (it->previous && it->previous->module)
            space->replaced_at = MIN(space->replaced_at ?: UINT64_MAX, it->since);
    }
}

struct error *address_space_forget(struct address_space *space, uint64_t horizon)
{
    struct forgetting forgetting = {
        .space = space, .horizon = space->references > 1 ? MIN(horizon, space->first_fork) : horizon};

    if (!space->replaced_at || space->replaced_at > forgetting.horizon)
        return NULL;
    space->replaced_at = 0;
    map_deinit(&space->modules);
    space->modules = (struct map){0};
    range_tree_visit(&space->ranges, forget_in_range, &forgetting);
    TRY_ALLOC(!forgetting.failed);
    return NULL;
}

void address_space_visit_modules(const struct address_space *space,
                                 void (*visit)(const struct module *module))
{
    for (; space; space = space->parent)
        MAP_FOR_EACH (slot, &space->modules)
            visit(slot->value);
}
