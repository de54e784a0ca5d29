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
};

void range_tree_deinit(struct range_tree *tree);

/* Returns any range that overlaps that one, or NULL. */
struct range *range_tree_find(const struct range_tree *tree, uint64_t start, uint64_t end);

/* Adds a copy in `arena` of a range that overlaps none. Returns the copy, or NULL if memory ran out. */
struct range *range_tree_add(struct range_tree *tree, struct arena *arena, struct range range);

void range_tree_remove(struct range_tree *tree, const struct range *range);

/* In order of address. */
void range_tree_visit(const struct range_tree *tree, void (*visit)(const struct range *range, void *context),
                      void *context);
