/* The types and enumerators of one unit or of a whole program, by name.
 * Those local to a function are left out. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "dwarf/entry.h"
#include "dwarf/file.h"

struct dwarf_name {
    Dwarf_Die die;
    const char *name; /* without namespaces */
    uint64_t scope;   /* a hash of the namespaces and classes around it */
    struct dwarf_name *next;
};

/* All zeros is an empty one. */
struct dwarf_catalog {
    bool is_read;
    struct map chains; /* by the hash of a name */
    struct arena arena;
};

void dwarf_catalog_deinit(struct dwarf_catalog *catalog);

/* Reads `unit` and what it imports, or every unit if that is NULL; unless the catalog has been read. */
void dwarf_catalog_read(struct dwarf_catalog *catalog, const struct dwarf_file *file, Dwarf_Die *unit);

/* Returns the entry with that name that follows `previous`, or the first if that is NULL; or NULL. */
struct dwarf_name *dwarf_catalog_next(const struct dwarf_catalog *catalog, const char *name,
                                      const struct dwarf_name *previous);
