/*
 * A search tree of disjoint ranges, each with a list of entries that say what was mapped there, newest first.
 * A list only grows at its head, so the halves of a split range share theirs. Old entries are evicted by
 * copying those that are still needed into a new tree.
 */
#include "process/address_space.h"

#include <sys/queue.h>

#include "base/map.h"
#include "base/range_tree.h"
#include "process/special_mapping.h"

enum {
    MAX_ANCESTORS = 4, /* that a look-up goes through */
    MIN_GROWTH = 64,   /* in ranges */
};

/* What a range held from `since` until the next entry. */
struct entry {
    uint64_t since;
    uint64_t repeated_at; /* when it was last mapped again, if it was */
    const struct module *module;
    uint64_t bias;    /* address minus file offset */
    uint64_t read_at; /* as in struct mapping */
    struct entry *previous;
    bool is_shared;
    bool is_unknown; /* the range was unmapped, or what it held has been forgotten */
};

struct history {
    struct range_tree ranges; /* each value is the range's newest entry */
    struct arena arena;
    struct map modules; /* a set */
};

struct address_space {
    struct history history;
    struct address_space *parent; /* answers, as of `fork_time`, for what this one has not mapped itself */
    uint64_t fork_time;
    unsigned ancestors;
    bool is_freed; /* by its owner; it lives on while it has children */
    LIST_HEAD(, address_space) children;
    LIST_ENTRY(address_space) siblings;

    uint64_t replaced_at; /* the earliest time at which an evictable entry was replaced; or 0 */
    bool keeps_for_children;
    uint64_t last_read_at;
    size_t added_ranges; /* since the last snapshot */
    size_t found_ranges; /* in the last snapshot */
};

static void history_deinit(struct history *history)
{
    range_tree_deinit(&history->ranges);
    arena_deinit(&history->arena);
    map_deinit(&history->modules);
}

/* Makes a copy of `value` the head of a list. */
static struct error *history_push(struct history *history, struct entry value, struct entry **list)
{
    struct entry *entry = arena_alloc(&history->arena, sizeof(*entry));

    TRY_ALLOC(entry);
    if (value.module)
        TRY_ALLOC(map_put(&history->modules, (uintptr_t)value.module, (void *)value.module));
    value.previous = *list;
    *entry = value;
    *list = entry;
    return NULL;
}

struct address_space *address_space_new(void)
{
    return calloc(1, sizeof(struct address_space));
}

void address_space_free(struct address_space *space)
{
    if (space)
        space->is_freed = true;
    while (space && space->is_freed && LIST_EMPTY(&space->children)) {
        struct address_space *parent = space->parent;

        if (parent) {
            LIST_REMOVE(space, siblings);
            if (parent->keeps_for_children)
                parent->replaced_at = 1;
        }
        history_deinit(&space->history);
        free(space);
        space = parent;
    }
}

static struct range *lowest_overlap(const struct address_space *space, uint64_t start, uint64_t end)
{
    struct range *range = start < end ? range_tree_next(&space->history.ranges, start) : NULL;

    return range && range->start < end ? range : NULL;
}

/* Makes sure that no range straddles `address`. */
static struct error *split_at(struct address_space *space, uint64_t address)
{
    struct range *lower = range_tree_find(&space->history.ranges, address, address + 1);

    if (lower && lower->start < address) {
        const struct range upper = {.start = address, .end = lower->end, .value = lower->value};

        lower->end = address;
        TRY_ALLOC(range_tree_add(&space->history.ranges, &space->history.arena, upper));
    }
    return NULL;
}

/* If the mapping ended before its changing file was read, what was read may be other code. */
static void end_entry(struct entry *entry, uint64_t ended_at)
{
    if (entry && entry->read_at >= ended_at && entry->read_at) {
        entry->module = entry->module->placeholder;
        entry->read_at = 0;
    }
}

static struct error *push_entry(struct address_space *space, struct range *range, const struct entry *entry)
{
    struct entry *list = range->value;

    end_entry(list, entry->since);
    /* A JIT compiler reports the same memory each time that it changes the protection. */
    if (list && !list->is_unknown && !entry->is_unknown && !entry->read_at && list->module == entry->module &&
        list->bias == entry->bias && list->is_shared == entry->is_shared &&
        !(list->module && list->module->rewritten_at)) {
        list->repeated_at = entry->since;
        return NULL;
    }
    if (list && !space->replaced_at)
        space->replaced_at = entry->since;
    space->last_read_at = MAX(space->last_read_at, entry->read_at);
    TRY(history_push(&space->history, *entry, &list));
    range->value = list;
    return NULL;
}

/* Puts `entry` in the gaps between two addresses and, if `replace`, in the ranges too. */
static struct error *cover(struct address_space *space, uint64_t start, uint64_t end,
                           const struct entry *entry, bool replace)
{
    for (uint64_t next = start; next < end;) {
        struct range *range = lowest_overlap(space, next, end);
        const bool gap = !range || range->start > next;

        if (gap) {
            range = range_tree_add(&space->history.ranges, &space->history.arena,
                                   (struct range){.start = next, .end = range ? range->start : end});
            TRY_ALLOC(range);
            *(replace ? &space->added_ranges : &space->found_ranges) += 1;
        }
        if (gap || replace)
            TRY(push_entry(space, range, entry));
        next = range->end;
    }
    return NULL;
}

static struct entry entry_of(const struct mapping *mapping)
{
    return (struct entry){.module = mapping->module,
                          .is_shared = mapping->is_shared,
                          .bias = mapping->module ? mapping->start - mapping->file_offset : 0};
}

struct error *address_space_map(struct address_space *space, const struct mapping *mapping, uint64_t time)
{
    struct entry entry = entry_of(mapping);

    entry.since = time;
    entry.read_at = mapping->read_at;
    TRY(split_at(space, mapping->start));
    TRY(split_at(space, mapping->end));
    return cover(space, mapping->start, mapping->end, &entry, true);
}

struct error *address_space_fill(struct address_space *space, const struct mapping *mapping)
{
    const struct entry entry = entry_of(mapping);

    return cover(space, mapping->start, mapping->end, &entry, false);
}

void address_space_end(struct address_space *space, uint64_t time)
{
    if (space->last_read_at >= time)
        RANGE_TREE_FOR_EACH (range, &space->history.ranges)
            end_entry(range->value, time);
}

static const struct entry *entry_at(const struct range *range, uint64_t time)
{
    const struct entry *entry = range ? range->value : NULL;

    while (entry && entry->since > time)
        entry = entry->previous;
    return entry;
}

/* Fills the gaps of `space` with what `ancestor` itself had mapped at `time`. */
static struct error *inherit(struct address_space *space, const struct address_space *ancestor, uint64_t time)
{
    RANGE_TREE_FOR_EACH (range, &ancestor->history.ranges) {
        const struct entry *entry = entry_at(range, time);

        if (entry)
            TRY(cover(space, range->start, range->end, entry, false));
    }
    return NULL;
}

/*
 * To keep lookups short in a long chain of forks, a child copies the mappings of all its ancestors but the
 * oldest. That one becomes its parent, because a snapshot may yet add to it.
 */
struct address_space *address_space_fork(struct address_space *parent, uint64_t time)
{
    AUTO(address_space) struct address_space *space = address_space_new();
    AUTO(error) struct error *error = NULL;

    if (space && parent->ancestors == MAX_ANCESTORS)
        for (; parent->parent && !error; time = parent->fork_time, parent = parent->parent)
            error = inherit(space, parent, time);
    if (!space || error)
        return NULL;
    space->parent = parent;
    space->fork_time = time;
    space->ancestors = parent->ancestors + 1;
    LIST_INSERT_HEAD(&parent->children, space, siblings);
    return TAKE(space);
}

bool address_space_has_grown(const struct address_space *space)
{
    return space->added_ranges >= space->found_ranges + MIN_GROWTH;
}

struct error *address_space_retain(struct address_space *space, const struct mappings *present,
                                   uint64_t begun, uint64_t time)
{
    space->added_ranges = space->found_ranges = 0;
    if (!present->count)
        return NULL;
    RANGE_TREE_FOR_EACH (range, &space->history.ranges) {
        const struct entry *entry = range->value;
        const size_t next = VECTOR_UPPER_BOUND(present, end, range->start);

        if (!entry || entry->is_unknown)
            continue;
        if (MAX(entry->since, entry->repeated_at) >= begun ||
            (next < present->count && present->items[next].start < range->end))
            space->found_ranges++;
        else
            TRY(push_entry(space, range, &(struct entry){.since = time, .is_unknown = true}));
    }
    return NULL;
}

bool address_space_find_file(const struct address_space *space, const struct mapping *mapping,
                             struct mapping *file)
{
    for (uint64_t time = UINT64_MAX; space; time = space->fork_time, space = space->parent) {
        uint64_t next = mapping->start;

        for (const struct range *range; (range = lowest_overlap(space, next, mapping->end));
             next = range->end) {
            const struct entry *it = entry_at(range, time);

            if (it && !it->module && !it->is_unknown)
                it = it->previous;
            if (it && it->module) {
                *file = mapping_clip(*mapping, range->start, range->end);
                file->module = it->module;
                file->file_offset = file->start - it->bias;
                return true;
            }
        }
    }
    return false;
}

static const struct entry *find_entry(const struct address_space *space, uint64_t address, uint64_t time)
{
    for (; space; time = space->fork_time, space = space->parent) {
        const struct entry *entry =
            entry_at(range_tree_find(&space->history.ranges, address, address + 1), time);

        if (entry)
            return entry->is_unknown ? NULL : entry;
    }
    return NULL;
}

static const struct module *module_at(const struct entry *entry, uint64_t time)
{
    const struct module *module = entry->module;
    const uint64_t rewritten_at = module ? module->rewritten_at : 0;

    return rewritten_at && entry->since <= rewritten_at && rewritten_at <= time ? module->placeholder
                                                                                : module;
}

bool address_space_locate(const struct address_space *space, uint64_t address, bool after_call, uint64_t time,
                          struct frame *frame)
{
    const struct entry *entry = find_entry(space, address - after_call, time);
    struct entry fixed = {0};

    if (!entry && (fixed.module = special_mapping_at(address, &fixed.bias)))
        entry = &fixed;
    *frame = (struct frame){.kind = entry ? FRAME_ANONYMOUS : FRAME_UNKNOWN,
                            .offset = address,
                            .address = address,
                            .after_call = after_call};
    if (entry && entry->module) {
        frame->kind = FRAME_FILE;
        frame->module = module_at(entry, time);
        frame->offset = address - entry->bias;
    }
    return entry;
}

bool address_space_is_shared(const struct address_space *space, uint64_t address, uint64_t time)
{
    const struct entry *entry = find_entry(space, address, time);

    return entry && entry->is_shared;
}

bool address_space_still_has(const struct address_space *space, const struct frame *frame, uint64_t time,
                             uint64_t until)
{
    const struct entry *entry = find_entry(space, frame->address - frame->after_call, until);

    /* A walk by frame pointer may stray into a file's data, where there never was an entry. */
    if (!entry)
        return frame->kind == FRAME_UNKNOWN ||
               (space && !find_entry(space, frame->address - frame->after_call, time)) ||
               special_mapping_at(frame->address, &(uint64_t){0});
    return entry->since <= time && module_at(entry, until) == frame->module &&
           frame->address - entry->bias == frame->offset;
}

void address_space_neighbours(const struct address_space *space, uint64_t address, uint64_t time,
                              struct frame *below, struct frame *above)
{
    uint64_t low = 0, high = UINT64_MAX;

    for (const struct address_space *part = space; part; part = part->parent) {
        for (const struct range *range; (range = range_tree_find(&part->history.ranges, low, address + 1));)
            low = range->end;
        for (const struct range *range; (range = range_tree_find(&part->history.ranges, address + 1, high));)
            high = range->start;
    }
    address_space_locate(space, MIN(low - 1, address), false, time, below);
    address_space_locate(space, high, false, time, above);
}

struct error *address_space_list(const struct address_space *space, struct loaded_modules *list)
{
    list->count = 0;
    for (const struct address_space *part = space; part; part = part->parent) {
        RANGE_TREE_FOR_EACH (range, &part->history.ranges) {
            const struct entry *entry = range->value;
            struct loaded_module loaded = {.since = entry ? entry->since : 0};

            if (address_space_locate(space, range->start, false, UINT64_MAX, &loaded.start) &&
                loaded.start.module)
                TRY_ALLOC(VECTOR_PUSH(list, loaded));
        }
    }
    VECTOR_SORT_BY(list, since);
    return NULL;
}

struct fork {
    uint64_t time;
};

NAMED_VECTOR(forks, struct fork); /* earliest first */

/* Whether a lookup after `horizon`, or one in a child, can reach an entry that was replaced at `until`. */
static bool is_needed(struct address_space *space, const struct forks *forks, uint64_t horizon,
                      const struct entry *entry, uint64_t until)
{
    if (until > horizon) {
        space->replaced_at = MIN(space->replaced_at ?: UINT64_MAX, until);
        return true;
    }

    const size_t earlier = until && forks->count ? VECTOR_UPPER_BOUND(forks, time, until - 1) : 0;
    const bool is_inherited = earlier && forks->items[earlier - 1].time >= entry->since;
    space->keeps_for_children |= is_inherited;
    return is_inherited;
}

static bool hides_ancestor(const struct address_space *space, const struct range *range)
{
    while ((space = space->parent))
        if (range_tree_find(&space->history.ranges, range->start, range->end))
            return true;
    return false;
}

/* Copies a range into `fresh`. Each run of entries that are not needed becomes one unknown entry. */
static struct error *copy_range(struct address_space *space, const struct forks *forks, uint64_t horizon,
                                struct range range, struct history *fresh)
{
    AUTO_VECTOR VECTOR(struct entry) kept = {0}; /* newest first */
    const struct entry *newer = NULL;
    struct entry *list = NULL;

    for (const struct entry *it = range.value; it; newer = it, it = it->previous) {
        const bool is_known =
            !it->is_unknown && (!newer || is_needed(space, forks, horizon, it, newer->since));

        if (!is_known && newer && kept.items[kept.count - 1].is_unknown)
            kept.count--;
        TRY_ALLOC(
            VECTOR_PUSH(&kept, is_known ? *it : (struct entry){.since = it->since, .is_unknown = true}));
    }
    if (kept.count == 1 && kept.items[0].is_unknown && !hides_ancestor(space, &range))
        return NULL;
    while (kept.count)
        TRY(history_push(fresh, kept.items[--kept.count], &list));
    range.value = list;
    TRY_ALLOC(range_tree_add(&fresh->ranges, &fresh->arena, range));
    return NULL;
}

static struct error *compact(struct address_space *space, uint64_t horizon)
{
    SCOPED(history) struct history fresh = {0};
    AUTO_VECTOR struct forks forks = {0};
    const struct history old = space->history;

    for (const struct address_space *child = LIST_FIRST(&space->children); child;
         child = LIST_NEXT(child, siblings))
        TRY_ALLOC(VECTOR_PUSH(&forks, (struct fork){child->fork_time}));
    VECTOR_SORT_BY(&forks, time);
    space->replaced_at = 0;
    space->keeps_for_children = false;
    RANGE_TREE_FOR_EACH (range, &old.ranges)
        TRY(copy_range(space, &forks, horizon, *range, &fresh));
    space->history = fresh;
    fresh = old; /* to be freed on the way out */
    return NULL;
}

struct error *address_space_forget(struct address_space *space, uint64_t horizon)
{
    for (; space; space = space->parent)
        if (space->replaced_at && space->replaced_at <= horizon)
            TRY(compact(space, horizon));
    return NULL;
}

void address_space_visit_modules(const struct address_space *space,
                                 void (*visit)(const struct module *module))
{
    for (; space; space = space->parent)
        MAP_FOR_EACH (slot, &space->history.modules)
            visit(slot->value);
}
