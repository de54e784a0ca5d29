#include "base/range_tree.h"

#include <search.h>

static void free_nothing(void *range)
{
    (void)range;
}

void range_tree_deinit(struct range_tree *tree)
{
    tdestroy(tree->root, free_nothing);
    *tree = (struct range_tree){0};
}

/* Ranges that overlap compare equal. */
static int compare(const void *left, const void *right)
{
    const struct range *a = left, *b = right;

    return (a->start >= b->end) - (a->end <= b->start);
}

/* A caller is mostly in the same file as its callee, so the last result is tried first. */
struct range *range_tree_find(const struct range_tree *tree, uint64_t start, uint64_t end)
{
    const struct range key = {.start = start, .end = end};

    if (start >= end)
        return NULL;
    if (tree->last_found && !compare(&key, tree->last_found))
        return tree->last_found;

    struct range *const *found = (struct range **)tfind(&key, &tree->root, compare);
    return found ? ((struct range_tree *)tree)->last_found = *found : NULL;
}

struct range *range_tree_add(struct range_tree *tree, struct arena *arena, struct range range)
{
    struct range *copy = arena_alloc(arena, sizeof(*copy));

    if (!copy)
        return NULL;
    *copy = range;
    return tsearch(copy, &tree->root, compare) ? copy : NULL;
}

void range_tree_remove(struct range_tree *tree, const struct range *range)
{
    tree->last_found = NULL;
    tdelete(range, &tree->root, compare);
}

struct successor_search {
    uint64_t address;
    struct range *lowest;
};

/* Never reports a match, so that tfind() descends to a leaf. The last left turn is at the successor. */
static int steer(const void *key, const void *node)
{
    struct successor_search *search = (struct successor_search *)key;

    if (((const struct range *)node)->end <= search->address)
        return 1;
    search->lowest = (struct range *)node;
    return -1;
}

struct range *range_tree_next(const struct range_tree *tree, uint64_t address)
{
    struct successor_search search = {.address = address};

    tfind(&search, &tree->root, steer);
    return search.lowest;
}
