/* The functions of one unit, and the calls that were inlined into one function. */
#pragma once

#include "dwarf/file.h"

/* Maps the unit's code to its functions: each owner is the offset of a DW_TAG_subprogram. */
MUST_USE bool dwarf_index_functions(struct dwarf_file *file, const struct die *root, struct spans *spans);

/* Returns the linkage name, unless that is missing or an alias of glibc's; else the plain name, else NULL. */
const char *dwarf_function_name(const struct die *die);

struct inlined_call {
    uint64_t offset;     /* of its entry */
    const void *origin;  /* the same for every instance of the function called */
    uint32_t caller;     /* an earlier index */
    uint32_t depth;      /* of its entry, below the physical function's */
    uint32_t file, line; /* of the call, in the caller; `file` is an index into the unit's line table */
};

struct inline_tree {
    struct dwarf_unit *unit;
    VECTOR(struct inlined_call) calls; /* index 0 stands for the physical function */
    struct spans spans;                /* an owner is an index */
};

/* Returns NULL if memory ran out, or the file has too many ranges. */
struct inline_tree *inline_tree_new(struct dwarf_file *file, const struct die *function);
void inline_tree_free(struct inline_tree *tree);
DEFINE_AUTO(inline_tree)

/* Returns the name of the function called, or NULL. Most calls of a tree are never asked for theirs. */
const char *inline_tree_name(const struct inline_tree *tree, size_t index);

/* Returns the index of the innermost call that is active at `elf_address`. */
size_t inline_tree_find(const struct inline_tree *tree, uint64_t elf_address);
