/* .debug_sup, by which DWARF 5 joins a file to the supplementary one that dwz has made. Both have it. */
#pragma once

#include "elf/object.h"

struct debug_sup {
    bool is_supplementary;
    const char *path;         /* of the supplementary file, in the other; else "" */
    struct build_id checksum; /* the same in both. A supplementary file has no other id. */
};

/* The checksum is empty if the section is missing or damaged. */
static inline struct debug_sup object_debug_sup(const struct object *object)
{
    struct reader section = reader_at(object_section_bytes_named(object, ".debug_sup"), 0);
    struct debug_sup sup;

    if (reader_u16(&section) != 5)
        return (struct debug_sup){.path = ""};
    sup.is_supplementary = reader_u8(&section);
    sup.path = reader_string(&section);
    sup.checksum = build_id_from_bytes(reader_take(&section, reader_uleb128(&section)));
    return sup;
}
