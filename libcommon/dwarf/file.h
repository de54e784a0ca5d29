/*
 * One file's DWARF, with its dwz alternate, and which code its entries describe.
 *
 * Frames are named through dwarf/die.h. Types and locations are left to libdw, which is opened only for them.
 * The objects may be freed in any order once this is closed.
 */
#pragma once

#include "dwarf/die.h"
#include "elf/object.h"

/* A range of ELF addresses. */
struct code_span {
    uint64_t start;
    uint64_t end;
    uint64_t owner; /* a unit, a function or a call, numbered in the order of the file */
    uint64_t reach; /* the largest `end` up to here, which bounds the search */
};

NAMED_VECTOR(spans, struct code_span);

/* Spans may nest or overlap. This says which owner gets an address that several of them cover. */
enum span_choice {
    SPAN_FIRST, /* of the copies of a template, the linker keeps the first and points the rest at it */
    SPAN_LAST,  /* a child comes after its parent, so this is the innermost */
};

/* Call after the last span is added and before the first search. */
void spans_sort(struct spans *spans);

/* Returns each span that holds `elf_address` in turn, and then NULL. `previous` is NULL at first. */
const struct code_span *spans_next(const struct spans *spans, uint64_t elf_address,
                                   const struct code_span *previous);

/* Returns the span that holds `elf_address`, or NULL. */
const struct code_span *spans_find(const struct spans *spans, uint64_t elf_address, enum span_choice choice);

struct dwarf_handle {
    const struct object *object;
    struct debug_info entries;
    Dwarf *dwarf;       /* NULL until dwarf_file_begin_libdw() */
    struct bytes types; /* the same */
};

struct dwarf_file {
    const struct object *object;
    struct dwarf_handle own;
    struct dwarf_handle alternate; /* zeros if there is none, or it was not found */
    uint64_t code_start, code_end; /* around all executable sections */
    uint64_t ranges_left;          /* entries can share a list, so a small file could hold billions */
};

/* False if `object` has no usable DWARF. Call dwarf_file_deinit() whatever the result. It must not move. */
bool dwarf_file_init(struct dwarf_file *file, const struct object *object);

/* Adds the file that object_dwarf_altlink() names. It may be NULL: only the names in it are then lost. */
void dwarf_file_set_alternate(struct dwarf_file *file, const struct object *alternate);

/* Shows libdw the entries, strings, ranges, type units and location lists. */
bool dwarf_file_begin_libdw(struct dwarf_file *file);

void dwarf_file_deinit(struct dwarf_file *file);

/* False for the code that the linker discarded, whose DWARF stays behind at address 0, 1 or -1. */
bool dwarf_file_has_code(const struct dwarf_file *file, uint64_t start, uint64_t end);

/* Raises the limit on ranges by what a split unit may hold. */
void dwarf_file_allow_ranges(struct dwarf_file *file, const struct debug_info *info);

/* Adds the code of `die`, if it has any. False if memory ran out, or the file has too many ranges. */
MUST_USE bool dwarf_file_add_spans(struct dwarf_file *file, const struct die *die, uint64_t owner,
                                   struct spans *spans);

/* For libdw: returns a string attribute of `die` or of its origin; NULL if that is missing, empty or damaged.
 */
const char *dwarf_file_string(const struct dwarf_file *file, Dwarf_Die *die, unsigned attribute);

/* Maps code to compilation units: each owner is the offset of a unit's DIE. False if there are too many. */
MUST_USE bool dwarf_index_units(struct dwarf_file *file, struct spans *spans);
