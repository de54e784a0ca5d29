/* One debugging information entry (DIE) of a dwarf/unit.h, and its attributes. dwarf/entry.h is for libdw's.
 */
#pragma once

#include <dwarf.h>

#include "dwarf/unit.h"

struct die {
    struct dwarf_unit *unit;
    const struct abbreviation *abbreviation;
    uint64_t offset; /* in .debug_info */
    uint64_t values; /* the offset of its first attribute's */
};

/* These are false if the entry is damaged, or is not there. */
bool die_at(const struct debug_info *info, uint64_t offset, struct die *die);
bool die_in_unit(struct dwarf_unit *unit, uint64_t offset, struct die *die); /* `unit` may be NULL */
bool die_of_unit(struct dwarf_unit *unit, struct die *root);

static inline unsigned die_tag(const struct die *die)
{
    return die->abbreviation->tag;
}

/* Returns where its bytes are, which no entry of any file shares. */
static inline const void *die_identity(const struct die *die)
{
    return die->unit->info->parts[PART_INFO].data + die->offset;
}

bool die_has(const struct die *die, unsigned attribute);

/* These are false if the attribute is missing, damaged or of another class. A number may be an offset. */
bool die_number(const struct die *die, unsigned attribute, uint64_t *number);
bool die_address(const struct die *die, unsigned attribute, uint64_t *elf_address);
bool die_follow(const struct die *die, unsigned attribute, struct die *target);

/* Returns NULL if it is missing, empty or damaged. */
const char *die_string(const struct die *die, unsigned attribute);

/* Finds the entry that has `attribute`: `die`, or else its origin or specification, or theirs. */
bool die_integrate(const struct die *die, unsigned attribute, struct die *holder);

/* Follows DW_AT_abstract_origin to its end. Returns `die` itself if it has none. */
struct die die_origin(struct die die);

/* A preorder walk over the descendants of one entry. Start with {.die = root}. */
struct die_walk {
    struct die die;
    size_t depth; /* 1 for a child of the root */
};

/* False at the end, or at damage. */
bool die_walk_next(struct die_walk *walk);

/* The ranges of an entry's code. */
struct die_ranges {
    const struct dwarf_unit *unit;
    struct reader list;
    uint64_t base;
    bool has_single_range; /* in place of a list */
    uint64_t start, end;   /* may be equal, as after an item that only sets the base */
};

struct die_ranges die_ranges(const struct die *die);

/* Moves `start` and `end` to the next. False after the last, or at damage. */
bool die_ranges_next(struct die_ranges *ranges);
