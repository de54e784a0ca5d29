/* Loads the DWARF sections of an object, only as they are wanted. dwarf/file.h adds the dwz alternate. */
#pragma once

#include "elf/object.h"

/* Returns the contents of .debug_PART or .zdebug_PART, decompressed; or none. */
struct bytes object_debug_bytes(const struct object *object, const char *part);

/*
 * Returns a handle that sees only `parts`, a list such as {"info", "abbrev", NULL}; or NULL. The caller
 * passes it to dwarf_end() before the object is freed. Handles on one object share the sections' bytes.
 */
Dwarf *object_dwarf_begin(const struct object *object, const char *const *parts);

/* Whether it has that section, compressed or not. Reads none of it. */
bool object_has_debug_part(const struct object *object, const char *part);

/* The same for .debug_info. */
bool object_has_dwarf(const struct object *object);

/* Names the file to which dwz has moved what several files had in common: .gnu_debugaltlink, or DWARF 5's
 * .debug_sup, whose checksum serves as a build id. */
struct dwarf_altlink {
    const char *path; /* "" if there is no such file */
    struct build_id id;
};

struct dwarf_altlink object_dwarf_altlink(const struct object *object);
