#include "dwarf/unit.h"

#include <dwarf.h>

enum {
    MAX_ATTRIBUTES = 128, /* of one entry. Some take no room, so each byte could cost any number. */
};

struct reader dwarf_take_unit(struct reader *section, size_t *offset_size)
{
    const uint32_t length = reader_u32(section);

    *offset_size = length == UINT32_MAX ? 8 : 4;
    return reader_at(reader_take(section, length == UINT32_MAX ? reader_u64(section) : length), 0);
}

static bool read_header(struct reader *section, struct dwarf_unit *unit, unsigned *type)
{
    size_t offset_size;
    struct reader header = dwarf_take_unit(section, &offset_size);
    const uint16_t version = reader_u16(&header);

    *type = version >= 5 ? reader_u8(&header) : DW_UT_compile;
    if (version >= 5)
        unit->address_size = reader_u8(&header);
    unit->abbrev_offset = reader_unsigned(&header, offset_size);
    if (version < 5)
        unit->address_size = reader_u8(&header);
    if (*type == DW_UT_skeleton || *type == DW_UT_split_compile)
        unit->dwo_id = reader_u64(&header);
    unit->version = (uint8_t)version;
    unit->offset_size = (uint8_t)offset_size;
    unit->end = section->position;
    unit->root = unit->end - reader_left(&header);
    return !header.failed && version >= 2 && version <= 5;
}

bool debug_info_list_units(struct debug_info *info, size_t most)
{
    for (struct reader section = reader_at(info->parts[PART_INFO], 0);;) {
        struct dwarf_unit unit = {.info = info, .offset = section.position};
        unsigned type;

        if (!read_header(&section, &unit, &type))
            return true;
        info->header_bytes_read += unit.root - unit.offset;
        if (type == DW_UT_type || type == DW_UT_split_type ||
            (unit.address_size != 4 && unit.address_size != 8))
            continue;
        if (info->units.count == most || !VECTOR_PUSH(&info->units, unit))
            return false;
    }
}

void debug_info_deinit(struct debug_info *info)
{
    MAP_FOR_EACH (slot, &info->tables)
        free(((struct abbreviations *)slot->value)->items);
    map_deinit(&info->tables);
    free(info->units.items);
    arena_deinit(&info->arena);
    *info = (struct debug_info){0};
}

struct dwarf_unit *debug_info_unit_at(const struct debug_info *info, uint64_t offset)
{
    const size_t after = VECTOR_UPPER_BOUND(&info->units, offset, offset);

    return after && offset < info->units.items[after - 1].end ? &info->units.items[after - 1] : NULL;
}

uint16_t dwarf_form_size(const struct dwarf_unit *unit, uint64_t form)
{
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_addrx1:
    case DW_FORM_data1:
    case DW_FORM_flag:
    case DW_FORM_ref1:
    case DW_FORM_strx1:
        return 1;
    case DW_FORM_addrx2:
    case DW_FORM_data2:
    case DW_FORM_ref2:
    case DW_FORM_strx2:
        return 2;
    case DW_FORM_addrx3:
    case DW_FORM_strx3:
        return 3;
    case DW_FORM_addrx4:
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
    case DW_FORM_strx4:
        return 4;
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sig8:
    case DW_FORM_ref_sup8:
        return 8;
    case DW_FORM_data16:
        return 16;
    case DW_FORM_addr:
        return unit->address_size;
    case DW_FORM_ref_addr:
        return unit->version == 2 ? unit->address_size : unit->offset_size;
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
    case DW_FORM_line_strp:
    case DW_FORM_sec_offset:
    case DW_FORM_strp:
    case DW_FORM_strp_sup:
        return unit->offset_size;
    default:
        return VARIABLE_SIZE;
    }
}

/* False at the end of the table, at damage, or if memory ran out. */
static bool read_abbreviation(const struct dwarf_unit *unit, struct reader *table,
                              struct abbreviation *result)
{
    struct attribute_spec specs[MAX_ATTRIBUTES];

    if (!(*result = (struct abbreviation){.code = reader_uleb128(table)}).code)
        return false;
    result->tag = (uint16_t)reader_uleb128(table);
    result->has_children = reader_u8(table);
    for (;;) {
        const uint64_t name = reader_uleb128(table), form = reader_uleb128(table);
        const uint16_t size = dwarf_form_size(unit, form);

        if (!name && !form)
            break;
        if (result->attribute_count == MAX_ATTRIBUTES || name > UINT16_MAX || form > UINT16_MAX)
            return false;
        specs[result->attribute_count++] = (struct attribute_spec){
            (uint16_t)name, (uint16_t)form, size, form == DW_FORM_implicit_const ? reader_sleb128(table) : 0};
        result->size = (uint16_t)MIN(result->size + size, VARIABLE_SIZE);
    }
    result->attributes = arena_copy(&unit->info->arena, specs, result->attribute_count * sizeof(*specs));
    return result->attributes && !table->failed;
}

const struct abbreviations *dwarf_unit_read_abbreviations(const struct dwarf_unit *unit)
{
    struct debug_info *info = unit->info;
    struct reader reader = reader_at(info->parts[PART_ABBREV], unit->abbrev_offset);
    /* The sizes of forms are worked out here, and these three decide them. */
    const uint64_t key = unit->abbrev_offset << 3 | (unit->version == 2 ? 4U : 0) |
                         (unit->address_size == 8 ? 2U : 0) | (unit->offset_size == 8);
    struct abbreviations *table = reader.failed ? NULL : map_get(&info->tables, key);

    /* Only tables that overlap can add up to more than their section. */
    if (table || reader.failed || info->abbrev_bytes_read > 2 * reader.bytes.size)
        return table;
    table = arena_alloc(&info->arena, sizeof(*table));
    if (!table || !map_put(&info->tables, key, table))
        return NULL;
    for (struct abbreviation next; read_abbreviation(unit, &reader, &next) && VECTOR_PUSH(table, next);)
        continue;
    info->abbrev_bytes_read += reader.position - unit->abbrev_offset;
    VECTOR_SORT_BY(table, code);
    return table;
}
