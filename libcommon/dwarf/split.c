#include "dwarf/split.h"

#include "base/memory.h"
#include "dwarf/sections.h"

enum {
    MAX_UNITS_IN_DWO = 4096, /* there is one, except after link-time optimization */
    MAX_PROBES = 256,        /* of a hash table that is at most two thirds full */
    BUNDLE_ROW_WORDS = 1 + 2 * SPLIT_PART_COUNT,
};

static const struct {
    const char *name;
    uint32_t column; /* in a package's index; 0 for the strings, which all its units share */
} split_parts[SPLIT_PART_COUNT] = {
    [PART_INFO] = {"info.dwo", DW_SECT_INFO},
    [PART_ABBREV] = {"abbrev.dwo", DW_SECT_ABBREV},
    [PART_STR] = {"str.dwo", 0},
    [PART_STR_OFFSETS] = {"str_offsets.dwo", DW_SECT_STR_OFFSETS},
    [PART_RNGLISTS] = {"rnglists.dwo", DW_SECT_RNGLISTS},
};

bool object_is_split_dwarf(const struct object *object)
{
    return object_has_debug_part(object, "info.dwo");
}

bool object_is_package(const struct object *object)
{
    return object_has_debug_part(object, "cu_index");
}

static bool starts_with_type_unit(struct bytes info)
{
    struct reader section = reader_at(info, 0), unit = dwarf_take_unit(&section, &(size_t){0});

    return reader_u16(&unit) >= 5 && reader_u8(&unit) == DW_UT_split_type;
}

struct split_sections split_sections_of_dwo(const struct object *dwo)
{
    struct split_sections sections = {0};
    size_t names = 0;

    for (size_t i = 0; i < SPLIT_PART_COUNT; i++)
        sections.parts[i] = object_debug_bytes(dwo, split_parts[i].name);

    /* gcc gives each type unit a section of its own, with the same name. */
    elf_getshdrstrndx(dwo->elf, &names);
    for (struct elf_section next = {0};
         starts_with_type_unit(sections.parts[PART_INFO]) && object_next_section(dwo, &next);)
        if (!strcmp(elf_strptr(dwo->elf, names, next.header.sh_name) ?: "", ".debug_info.dwo"))
            sections.parts[PART_INFO] = object_section_bytes(dwo, next.handle);
    return sections;
}

static uint64_t item_at(struct bytes table, uint64_t index, size_t size)
{
    struct reader reader = reader_at(table, index * size);

    return reader_unsigned(&reader, size);
}

static struct bytes slice(struct bytes bytes, uint64_t offset, uint64_t size)
{
    struct reader reader = reader_at(bytes, offset);

    return reader_take(&reader, size);
}

/* The hash table of DWARF 5, section 7.3.5.3. Returns the id's row, counted from 1; or 0. */
static uint64_t find_row(struct bytes ids, struct bytes rows, uint64_t dwo_id)
{
    const uint64_t count = ids.size / 8, mask = count - 1, step = (dwo_id >> 32 & mask) | 1;

    for (uint64_t i = 0, slot = dwo_id & mask; i < MAX_PROBES; i++, slot = (slot + step) & mask)
        if (item_at(ids, slot, 8) == dwo_id || !item_at(rows, slot, 4))
            return item_at(rows, slot, 4);
    return 0;
}

bool split_sections_in_package(const struct object *package, uint64_t dwo_id, struct split_sections *result)
{
    struct reader index = reader_at(object_debug_bytes(package, "cu_index"), 0);
    const uint32_t version = reader_u32(&index);
    const uint64_t column_count = reader_u32(&index), row_count = reader_u32(&index),
                   slot_count = reader_u32(&index);

    if ((version != 2 && version != 5) || column_count > DW_SECT_RNGLISTS)
        return false;

    const struct bytes ids = reader_take(&index, 8 * slot_count), rows = reader_take(&index, 4 * slot_count),
                       columns = reader_take(&index, 4 * column_count),
                       offsets = reader_take(&index, 4 * column_count * row_count),
                       sizes = reader_take(&index, 4 * column_count * row_count);
    const uint64_t row = index.failed ? 0 : find_row(ids, rows, dwo_id);

    if (!row || row > row_count)
        return false;
    *result = (struct split_sections){.parts[PART_STR] = object_debug_bytes(package, "str.dwo")};
    /* Version 2, GNU's, has macros in the column of the range lists, and no such section. */
    for (size_t i = 0; i < SPLIT_PART_COUNT; i++)
        for (uint64_t column = 0, cell = (row - 1) * column_count; column < column_count; column++, cell++)
            if (split_parts[i].column && split_parts[i].column == item_at(columns, column, 4))
                result->parts[i] = slice(object_debug_bytes(package, split_parts[i].name),
                                         item_at(offsets, cell, 4), item_at(sizes, cell, 4));
    return true;
}

/* Where a part goes in a bundle. */
struct placement {
    struct bytes part;
    uint64_t offset;
};

struct bytes split_bundle_make(const struct split_list *units, struct arena *arena)
{
    SCOPED(map) struct map placed = {0}; /* by their bytes, since units share parts */
    const uint64_t table_size = (1 + units->count * BUNDLE_ROW_WORDS) * sizeof(uint64_t);
    uint64_t *table = arena_alloc(arena, table_size), *next = table, size = table_size;

    if (!table)
        return (struct bytes){0};
    *next++ = units->count;
    VECTOR_FOR_EACH (unit, units) {
        *next++ = unit->dwo_id;
        for (const struct bytes *part = unit->parts; part < unit->parts + SPLIT_PART_COUNT; part++) {
            struct placement *place = map_get(&placed, (uintptr_t)part->data);

            if (!place) {
                place = arena_copy(arena, &(struct placement){*part, size}, sizeof(*place));
                if (!place || !map_put(&placed, (uintptr_t)part->data, place))
                    return (struct bytes){0};
                size += part->size;
            }
            *next++ = place->offset;
            *next++ = MIN(part->size, place->part.size);
        }
    }

    uint8_t *bundle = size <= OBJECT_MAX_READ_SIZE && memory_has_room(size) ? arena_alloc(arena, size) : NULL;
    if (!bundle)
        return (struct bytes){0};
    memcpy(bundle, table, table_size);
    MAP_FOR_EACH (slot, &placed) {
        const struct placement *place = slot->value;

        if (place->part.size)
            memcpy(bundle + place->offset, place->part.data, place->part.size);
    }
    return (struct bytes){bundle, size};
}

uint64_t split_bundle_count(const struct object *object)
{
    return item_at(object_section_bytes_named(object, SPLIT_BUNDLE_SECTION), 0, 8);
}

bool split_sections_in_bundle(const struct object *object, uint64_t dwo_id, struct split_sections *result)
{
    const struct bytes bundle = object_section_bytes_named(object, SPLIT_BUNDLE_SECTION);

    for (uint64_t low = 0, high = MIN(item_at(bundle, 0, 8), bundle.size); low < high;) {
        const uint64_t middle = low + (high - low) / 2, row = 1 + middle * BUNDLE_ROW_WORDS,
                       id = item_at(bundle, row, 8);

        if (id == dwo_id) {
            for (size_t i = 0; i < SPLIT_PART_COUNT; i++)
                result->parts[i] =
                    slice(bundle, item_at(bundle, row + 1 + 2 * i, 8), item_at(bundle, row + 2 + 2 * i, 8));
            return true;
        }
        if (id < dwo_id)
            low = middle + 1;
        else
            high = middle;
    }
    return false;
}

const char *skeleton_dwo_name(const struct die *root)
{
    return root->unit->dwo_id ? die_string(root, DW_AT_dwo_name) ?: die_string(root, DW_AT_GNU_dwo_name) ?: ""
                              : NULL;
}

bool split_unit_open(const struct die *skeleton, const struct split_sections *sections,
                     struct debug_info *info, struct die *root)
{
    *info = (struct debug_info){0};
    for (size_t i = 0; i < PART_COUNT; i++)
        info->parts[i] = i < SPLIT_PART_COUNT ? sections->parts[i] : skeleton->unit->info->parts[i];
    if (!debug_info_list_units(info, MAX_UNITS_IN_DWO))
        return false;
    VECTOR_FOR_EACH (unit, &info->units) {
        if (die_of_unit(unit, root) && unit->dwo_id == skeleton->unit->dwo_id) {
            unit->base_address = skeleton->unit->base_address;
            unit->addr_base = skeleton->unit->addr_base;
            die_number(skeleton, DW_AT_GNU_ranges_base, &unit->ranges_base);
            return true;
        }
    }
    return false;
}
