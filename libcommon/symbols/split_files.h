/*
 * Finds the split units of one file's DWARF. A name only says where to look: the DWO id and the sizes of
 * the functions decide.
 *
 * In order: a store's bundle in the file itself, PROGRAM.dwp, and the .dwo file that the skeleton names. The
 * last two are sought among the supplied files, then in the module's root, and then in ours.
 */
#pragma once

#include "dwarf/split.h"
#include "symbols/locator.h"

#define SPLIT_TOO_LARGE "its split DWARF is too large; see LIMITS in wholestack-symbols(7)"

/* Start with the first three set. Owns all that it finds. */
struct split_files {
    struct locator *locator;
    const struct module *module;
    const struct object *object; /* one of the module's, with the skeletons */
    const char *problem;         /* for the first unit that was not found: what is missing, and what to do */
    bool tried_packages;
    struct object_list packages;
    const char *stale_package; /* the path of one with the program's name, to blame for a missing unit */
    struct map dwo_files;      /* by inode, to their `struct split_sections` */
    VECTOR(struct debug_info *) opened;
    uint64_t size;  /* of all that was copied from .dwo files */
    uint64_t work;  /* bytes of headers and abbreviations that were read, some of them many times */
    uint64_t taken; /* bytes of the units that had the right id, with their headers and abbreviations */
    bool is_spent;  /* a limit on those was reached, so no more units are sought */
    bool tried_symbols;
    struct map function_sizes; /* by ELF address, from the symbol table */
    struct arena arena;
};

void split_files_deinit(struct split_files *files);

struct split_unit {
    struct split_sections sections;
    struct die root;
};

/* `skeleton` is a root that has a skeleton_dwo_name(). */
bool split_files_find(struct split_files *files, const struct die *skeleton, struct split_unit *result);
