#include "probe/types/dwarf_catalog.h"

#include "base/hash.h"

struct reading {
    struct dwarf_catalog *catalog;
    const struct dwarf_file *file;
    struct map seen_units;
    uint64_t entries_left; /* false sibling links could lead to each entry many times */
};

void dwarf_catalog_deinit(struct dwarf_catalog *catalog)
{
    map_deinit(&catalog->chains);
    arena_deinit(&catalog->arena);
}

static uint64_t hash_name(const char *name)
{
    return hash_bytes(name, strlen(name));
}

static void add(struct reading *reading, Dwarf_Die *die, const char *name, uint64_t scope)
{
    struct dwarf_catalog *catalog = reading->catalog;
    const uint64_t key = hash_name(name);
    const struct dwarf_name entry = {*die, name, scope, map_get(&catalog->chains, key)};
    struct dwarf_name *kept = arena_copy(&catalog->arena, &entry, sizeof(entry));

    if (!kept || !map_put(&catalog->chains, key, kept))
        reading->entries_left = 0;
}

static void read_unit(struct reading *reading, Dwarf_Die *unit, size_t depth);

static void read_children(struct reading *reading, Dwarf_Die *parent, uint64_t scope, size_t depth)
{
    ENTRY_FOR_EACH_CHILD (child, parent) {
        if (!reading->entries_left || depth >= ENTRY_MAX_DEPTH)
            return;
        reading->entries_left--;

        const int tag = dwarf_tag(&child);
        const bool holds_names =
            tag == DW_TAG_namespace || tag == DW_TAG_enumeration_type || entry_is_record(&child);
        Dwarf_Attribute link;
        Dwarf_Die imported;

        if (tag == DW_TAG_imported_unit &&
            dwarf_formref_die(dwarf_attr(&child, DW_AT_import, &link), &imported))
            read_unit(reading, &imported, depth + 1);
        if (!holds_names && tag != DW_TAG_typedef && tag != DW_TAG_enumerator)
            continue;

        const char *name = dwarf_file_string(reading->file, &child, DW_AT_name);
        if (name && tag != DW_TAG_namespace)
            add(reading, &child, name, scope);
        if (holds_names)
            read_children(reading, &child, hash_word(scope + hash_name(name ?: "")), depth + 1);
    }
}

static void read_unit(struct reading *reading, Dwarf_Die *unit, size_t depth)
{
    const uint64_t key = (uintptr_t)unit->addr;

    if (!map_get(&reading->seen_units, key) && map_put(&reading->seen_units, key, unit->addr))
        read_children(reading, unit, 0, depth);
}

void dwarf_catalog_read(struct dwarf_catalog *catalog, const struct dwarf_file *file, Dwarf_Die *unit)
{
    struct reading reading = {
        .catalog = catalog,
        .file = file,
        .entries_left = file->own.info.size + file->own.types.size + file->alternate.info.size,
    };
    Dwarf_Die root;

    if (catalog->is_read)
        return;
    catalog->is_read = true;
    if (unit)
        read_unit(&reading, unit, 0);
    /* The alternate's units count only when they are imported, since it serves other programs too. */
    for (Dwarf_CU *at = NULL; !unit && !dwarf_get_units(file->own.dwarf, at, &at, NULL, NULL, &root, NULL);)
        if (root.addr)
            read_unit(&reading, &root, 0);
    map_deinit(&reading.seen_units);
}

struct dwarf_name *dwarf_catalog_next(const struct dwarf_catalog *catalog, const char *name,
                                      const struct dwarf_name *previous)
{
    struct dwarf_name *entry = previous ? previous->next : map_get(&catalog->chains, hash_name(name));

    while (entry && strcmp(entry->name, name) != 0)
        entry = entry->next;
    return entry;
}
