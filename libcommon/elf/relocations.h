/* Lists the dynamic relocations of a 64-bit file. */
#pragma once

#include "elf/object.h"

/* `table_tag` is DT_RELA or DT_JMPREL. A table that is missing has none. */
static inline struct reader relocations_in(const struct object *object, int64_t table_tag)
{
    uint64_t table, size;
    const bool exists = object_dynamic_entry(object, table_tag, &table) &&
                        object_dynamic_entry(object, table_tag == DT_RELA ? DT_RELASZ : DT_PLTRELSZ, &size);

    return reader_at(exists ? object_loaded_range(object, table, size) : (struct bytes){0}, 0);
}

/* False at the end. */
static inline bool relocations_next(struct reader *reader, Elf64_Rela *relocation)
{
    reader_copy(reader, relocation, sizeof(*relocation));
    return !reader->failed;
}
