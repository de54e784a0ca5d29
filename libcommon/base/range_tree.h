/* Ranges of addresses that do not overlap, each with a value. */
#pragma once

#include "base/arena.h"

/* May be shortened in place. */
struct range {
    uint64_t start;
    uint64_t end;
    void *value;
};

/* All zeros is an empty one. */
struct range_tree {
    void *root;
    struct range *last_found; /* so even a search is for one thread at a time */
};

void range_tree_deinit(struct range_tree *tree);

/* Returns any range that overlaps that one, or NULL. */
struct range *range_tree_find(const struct range_tree *tree, uint64_t start, uint64_t end);

/* Adds a copy in `arena` of a range that overlaps none. Returns the copy, or NULL if memory ran out. */
struct range *range_tree_add(struct range_tree *tree, struct arena *arena, struct range range);

void range_tree_remove(struct range_tree *tree, const struct range *range);

/* Returns the lowest range that ends above `address`, or NULL. */
struct range *range_tree_next(const struct range_tree *tree, uint64_t address);

/* Declares `item` as a pointer to each range in turn, in order of address. */
#define RANGE_TREE_FOR_EACH(item, tree) \
    for (struct range *item = range_tree_next(tree, 0); item; item = range_tree_next(tree, item->end))
