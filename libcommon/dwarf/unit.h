/*
 * The units of one .debug_info, and their abbreviations. DWARF 2 to 5.
 *
 * Frames are named without libdw, which opens a .dwo file at whatever path a skeleton gives, reads no .dwp
 * before 0.191, and takes several times as long over each entry.
 */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/reader.h"
#include "base/vector.h"

/* The sections that entries refer to. */
enum dwarf_part {
    PART_INFO,
    PART_ABBREV,
    PART_STR,
    PART_STR_OFFSETS,
    PART_RNGLISTS,
    SPLIT_PART_COUNT, /* a split unit has those above of its own, and shares the rest with its skeleton */
    PART_LINE_STR = SPLIT_PART_COUNT,
    PART_ADDR,
    PART_RANGES,
    PART_COUNT,
};

enum {
    VARIABLE_SIZE = UINT16_MAX,
};

struct attribute_spec {
    uint16_t name;
    uint16_t form;
    uint16_t size; /* of its value, or VARIABLE_SIZE */
    int64_t implicit_const;
};

struct abbreviation {
    uint64_t code;
    const struct attribute_spec *attributes;
    uint16_t attribute_count;
    uint16_t size; /* of all values together, or VARIABLE_SIZE */
    uint16_t tag;
    bool has_children;
};

NAMED_VECTOR(abbreviations, struct abbreviation); /* sorted by code */

struct dwarf_unit {
    struct debug_info *info;
    uint64_t offset, root, end; /* in .debug_info: of its header, its first entry, and the next unit */
    uint64_t abbrev_offset;
    uint8_t version, address_size, offset_size;
    uint64_t dwo_id; /* 0 unless it is a skeleton or a split unit */

    /* Known once one of its entries has been read, as is the `dwo_id` of DWARF 4. */
    const struct abbreviations *abbreviations;
    uint64_t base_address, addr_base, str_offsets_base, rnglists_base, ranges_base;
};

/* Fill in `parts`, and call debug_info_list_units(). It must not move after that. */
struct debug_info {
    struct bytes parts[PART_COUNT];
    struct debug_info *alternate;    /* the file to which dwz has moved entries and strings; or NULL */
    VECTOR(struct dwarf_unit) units; /* in order, without type units */
    struct map tables;               /* of abbreviations, which units may share */
    uint64_t header_bytes_read, abbrev_bytes_read;
    struct arena arena;
};

/* Stops at damage. False if there are more than `most`, or memory ran out. */
MUST_USE bool debug_info_list_units(struct debug_info *info, size_t most);

void debug_info_deinit(struct debug_info *info);

/* Returns the unit that holds the byte at `offset`, or NULL. */
struct dwarf_unit *debug_info_unit_at(const struct debug_info *info, uint64_t offset);

/* Returns the unit's table, without what is damaged; or NULL. */
const struct abbreviations *dwarf_unit_read_abbreviations(const struct dwarf_unit *unit);

/* Returns the size of a value of that form, or VARIABLE_SIZE. */
uint16_t dwarf_form_size(const struct dwarf_unit *unit, uint64_t form);

/* Reads the length that starts a unit in any section, and returns a reader of that unit alone. */
struct reader dwarf_take_unit(struct reader *section, size_t *offset_size);
