/*
 * Split DWARF. A program keeps its lines, its addresses and a skeleton of each unit; the unit's entries stay
 * behind in a .dwo file, and may be gathered into a package, a .dwp file. A DWO id joins the two.
 */
#pragma once

#include "dwarf/die.h"
#include "elf/object.h"

/* The sections that hold one split unit, and perhaps others. */
struct split_sections {
    uint64_t dwo_id;
    struct bytes parts[SPLIT_PART_COUNT];
};

NAMED_VECTOR(split_list, struct split_sections);

/* Whether it is a .dwo or .dwp file. Reads none of it. */
bool object_is_split_dwarf(const struct object *object);

bool object_is_package(const struct object *object);

/* Returns the whole sections of a .dwo file. */
struct split_sections split_sections_of_dwo(const struct object *dwo);

/* Finds a unit's share of the sections of a .dwp file. */
bool split_sections_in_package(const struct object *package, uint64_t dwo_id, struct split_sections *result);

/*
 * A store keeps the split units in the debug file, so that it is all that has to be fetched. This section has
 * 8-byte numbers: a count; for each unit, in order of id, that and the offset and size of each part. The
 * parts follow. Unlike a package it needs no strings merged, and so no entry rewritten.
 */
#define SPLIT_BUNDLE_SECTION ".wholestack.split"

/* Returns the contents of that section, or none if memory ran out. `units` are sorted by id. */
struct bytes split_bundle_make(const struct split_list *units, struct arena *arena);

uint64_t split_bundle_count(const struct object *object);
bool split_sections_in_bundle(const struct object *object, uint64_t dwo_id, struct split_sections *result);

/* Returns the name of a skeleton's .dwo file, or NULL if `root` is that of a whole unit. */
const char *skeleton_dwo_name(const struct die *root);

/*
 * Opens `sections` as `info`, and finds the root of the unit that belongs to `skeleton`. False if none has
 * its id. Call debug_info_deinit() whatever the result.
 */
bool split_unit_open(const struct die *skeleton, const struct split_sections *sections,
                     struct debug_info *info, struct die *root);
