/* Helpers for one debugging information entry (DIE), in a program's own file or in its dwz alternate. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/macros.h"

/* Entries can refer to each other in circles, so every search stops at these. */
enum {
    ENTRY_MAX_DEPTH = 32,
    ENTRY_MAX_VISITS = 1 << 17,
};

/* Declares the Dwarf_Die `child` as each child of `parent` in turn. */
#define ENTRY_FOR_EACH_CHILD(child, parent) \
    for (Dwarf_Die child = entry_first_child(parent); (child).addr; (child) = entry_next_sibling(&(child)))

/* These return an entry whose `addr` is NULL if there is none. */
Dwarf_Die entry_first_child(Dwarf_Die *die);
Dwarf_Die entry_next_sibling(Dwarf_Die *die);

/* Follows DW_AT_abstract_origin to its end. Returns `die` itself if it has none. */
Dwarf_Die entry_origin(Dwarf_Die die);

/* These read an attribute of `die`, or of its origin or specification. A negative number wraps around. */
bool entry_number(Dwarf_Die *die, unsigned attribute, uint64_t *number);
uint64_t entry_number_or(Dwarf_Die *die, unsigned attribute, uint64_t fallback);
bool entry_flag(Dwarf_Die *die, unsigned attribute);

enum entry_type {
    ENTRY_TYPE_FOUND,
    ENTRY_TYPE_VOID,
    ENTRY_TYPE_LOST, /* damaged, or in a file that was not found */
};

/* Finds the type of `die`, without typedefs and qualifiers. */
enum entry_type entry_type(Dwarf_Die *die, Dwarf_Die *type);

bool entry_is_record(Dwarf_Die *die);
bool entry_is_reference(Dwarf_Die *die);

/* Whether `die` takes up room in its struct, class or union: a member that is not static, or a base class. */
bool entry_is_part(Dwarf_Die *die);

/* Finds the offset of such a member or base class. False if that varies, as for a virtual base. */
bool entry_bit_offset(Dwarf_Die *part, uint64_t *bit_offset);

/* Returns the length of one dimension of an array; 0 if it is open or varies. */
uint64_t entry_length(Dwarf_Die *subrange);

enum entry_language {
    LANGUAGE_OTHER,
    LANGUAGE_C,
    LANGUAGE_CXX,
};

enum entry_language language_of_code(uint64_t code); /* a DW_LANG_* */
enum entry_language entry_language(Dwarf_Die *die);
