/*
 * .debug_aranges is the cheap way, as it needs no unit's abbreviations. But clang does not write it, and a
 * program may be linked from both compilers' output, so each unit that it leaves out is asked directly.
 */
#include "symbols/dwarf_units.h"

#include "dwarf/sections.h"

enum {
    MAX_UNITS = 1 << 19,
    COST_OF_UNIT = 1024, /* to libdw, however small it is */
};

struct unit {
    uint64_t offset; /* of its header */
    uint64_t root;
    bool is_indexed;
};

NAMED_VECTOR(units, struct unit);

static bool list_units(const struct dwarf_file *file, struct units *units)
{
    Dwarf_Off offset = 0, next;
    Dwarf_Half version;
    size_t header_size;

    while (!dwarf_next_unit(file->own.dwarf, offset, &next, &header_size, &version, NULL, NULL, NULL, NULL,
                            NULL) &&
           next > offset && version >= 2 && version <= 5) {
        if (units->count == MAX_UNITS ||
            !VECTOR_PUSH(units, (struct unit){.offset = offset, .root = offset + header_size}))
            return false;
        offset = next;
    }
    return true;
}

/* Reads one unit's part of .debug_aranges. A damaged part is as good as a missing one. */
static bool add_listed(const struct dwarf_file *file, struct reader *section, struct units *units,
                       struct spans *spans)
{
    size_t offset_size;
    struct reader set = dwarf_take_unit(section, &offset_size);
    const uint16_t version = reader_u16(&set);
    const uint64_t offset = reader_unsigned(&set, offset_size);
    const size_t address_size = reader_u8(&set), segment_size = reader_u8(&set);
    const size_t after = VECTOR_UPPER_BOUND(units, offset, offset);
    struct unit *unit = after ? &units->items[after - 1] : NULL;

    if (version != 2 || segment_size || (address_size != 4 && address_size != 8) || !unit ||
        unit->offset != offset)
        return true;

    /* Pairs are aligned to their size, counting from the length field. */
    const size_t header_size = (offset_size == 8 ? 12 : 4) + set.position;
    reader_take(&set, align_up(header_size, 2 * address_size) - header_size);
    while (reader_left(&set)) {
        const uint64_t start = reader_unsigned(&set, address_size);
        const uint64_t end = start + reader_unsigned(&set, address_size);

        if (dwarf_file_has_code(file, start, end) &&
            !VECTOR_PUSH(spans, (struct code_span){.start = start, .end = end, .owner = unit->root}))
            return false;
    }
    unit->is_indexed = !set.failed;
    return true;
}

bool dwarf_index_units(struct dwarf_file *file, struct spans *spans)
{
    AUTO_VECTOR struct units units = {0};
    struct reader section = reader_at(object_debug_bytes(file->object, "aranges"), 0);

    if (!list_units(file, &units) ||
        !allowance_covers(&file->object->parts->allowance, units.count * COST_OF_UNIT))
        return false;
    while (reader_left(&section))
        if (!add_listed(file, &section, &units, spans))
            return false;
    VECTOR_FOR_EACH (unit, &units) {
        Dwarf_Die root;

        if (!unit->is_indexed && dwarf_offdie(file->own.dwarf, unit->root, &root) &&
            !dwarf_file_add_spans(file, &root, unit->root, spans))
            return false;
    }
    spans_seal(spans);
    return true;
}
