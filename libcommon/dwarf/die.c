#include "dwarf/die.h"

enum {
    MAX_LINKS = 32, /* entries can refer to each other in circles */
};

struct value {
    uint64_t form;
    uint64_t number; /* for DW_FORM_string, the offset of that */
};

static struct reader reader_in(const struct dwarf_unit *unit, uint64_t offset)
{
    return (struct reader){.bytes = {unit->info->parts[PART_INFO].data, unit->end},
                           .position = offset,
                           .failed = offset > unit->end};
}

/* reader_uleb128(), but with no call for a single byte, which nearly every abbreviation code is. */
static inline uint64_t read_code(struct reader *reader)
{
    const struct bytes bytes = reader->bytes;

    if (!reader->failed && reader->position < bytes.size && bytes.data[reader->position] < 0x80)
        return bytes.data[reader->position++];
    return reader_uleb128(reader);
}

static uint64_t read_fixed(struct reader *reader, size_t size)
{
    if (size && size <= sizeof(uint64_t))
        return reader_unsigned(reader, size);
    reader_take(reader, size);
    return 0;
}

static struct value read_variable(const struct dwarf_unit *unit, struct reader *reader, uint64_t form)
{
    struct value value = {form == DW_FORM_indirect ? reader_uleb128(reader) : form, reader->position};

    switch (value.form) {
    case DW_FORM_addrx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
    case DW_FORM_loclistx:
    case DW_FORM_ref_udata:
    case DW_FORM_rnglistx:
    case DW_FORM_strx:
    case DW_FORM_udata:
        return (struct value){value.form, reader_uleb128(reader)};
    case DW_FORM_sdata:
        return (struct value){value.form, (uint64_t)reader_sleb128(reader)};
    case DW_FORM_string:
        value.number = reader->position;
        reader_string(reader);
        break;
    case DW_FORM_block:
    case DW_FORM_exprloc:
        reader_take(reader, reader_uleb128(reader));
        break;
    case DW_FORM_block1:
        reader_take(reader, reader_u8(reader));
        break;
    case DW_FORM_block2:
        reader_take(reader, reader_u16(reader));
        break;
    case DW_FORM_block4:
        reader_take(reader, reader_u32(reader));
        break;
    default:
        reader->failed |= dwarf_form_size(unit, value.form) == VARIABLE_SIZE;
        value.number = read_fixed(reader, dwarf_form_size(unit, value.form));
    }
    return value;
}

/* Returns a reader that is past the values of the first `count` attributes. */
static inline struct reader skip_values(const struct die *die, size_t count)
{
    const struct attribute_spec *specs = die->abbreviation->attributes;
    uint64_t offset = die->values;

    for (size_t i = 0; i < count; i++) {
        if (specs[i].size != VARIABLE_SIZE) {
            offset += specs[i].size;
            continue;
        }

        struct reader reader = reader_in(die->unit, offset);
        read_variable(die->unit, &reader, specs[i].form);
        if (reader.failed)
            return reader;
        offset = reader.position;
    }
    return reader_in(die->unit, offset);
}

static const struct attribute_spec *find_spec(const struct die *die, unsigned attribute)
{
    for (size_t i = 0; i < die->abbreviation->attribute_count; i++)
        if (die->abbreviation->attributes[i].name == attribute)
            return &die->abbreviation->attributes[i];
    return NULL;
}

bool die_has(const struct die *die, unsigned attribute)
{
    return find_spec(die, attribute);
}

/* Its form is 0 if it is missing or damaged. */
static struct value value_of(const struct die *die, unsigned attribute)
{
    const struct attribute_spec *spec = find_spec(die, attribute);

    if (!spec)
        return (struct value){0};
    if (spec->form == DW_FORM_implicit_const)
        return (struct value){spec->form, (uint64_t)spec->implicit_const};

    struct reader reader = skip_values(die, (size_t)(spec - die->abbreviation->attributes));
    const struct value value = spec->size == VARIABLE_SIZE
                                   ? read_variable(die->unit, &reader, spec->form)
                                   : (struct value){spec->form, read_fixed(&reader, spec->size)};
    return reader.failed ? (struct value){0} : value;
}

/* Reads one of the numbers of `size` bytes that start at `base`. */
static bool read_indexed(struct bytes section, uint64_t base, uint64_t index, size_t size, uint64_t *number)
{
    struct reader reader = reader_at(section, base);

    reader_take(&reader, MIN(index, UINT32_MAX) * size);
    *number = reader_unsigned(&reader, size);
    return !reader.failed;
}

static bool address_at_index(const struct dwarf_unit *unit, uint64_t index, uint64_t *elf_address)
{
    return read_indexed(unit->info->parts[PART_ADDR], unit->addr_base, index, unit->address_size,
                        elf_address);
}

bool die_number(const struct die *die, unsigned attribute, uint64_t *number)
{
    const struct value value = value_of(die, attribute);

    switch (value.form) {
    case DW_FORM_data1:
    case DW_FORM_data2:
    case DW_FORM_data4:
    case DW_FORM_data8:
    case DW_FORM_implicit_const:
    case DW_FORM_sdata:
    case DW_FORM_sec_offset:
    case DW_FORM_udata:
        *number = value.number;
        return true;
    default:
        return false;
    }
}

bool die_address(const struct die *die, unsigned attribute, uint64_t *elf_address)
{
    const struct value value = value_of(die, attribute);

    switch (value.form) {
    case DW_FORM_addr:
        *elf_address = value.number;
        return true;
    case DW_FORM_addrx:
    case DW_FORM_addrx1 ... DW_FORM_addrx4:
    case DW_FORM_GNU_addr_index:
        return address_at_index(die->unit, value.number, elf_address);
    default:
        return false;
    }
}

static const char *string_in(const struct debug_info *info, enum dwarf_part part, uint64_t offset)
{
    const char *string = info ? bytes_string_at(info->parts[part], offset) : "";

    return *string ? string : NULL;
}

const char *die_string(const struct die *die, unsigned attribute)
{
    const struct dwarf_unit *unit = die->unit;
    struct value value = value_of(die, attribute);

    switch (value.form) {
    case DW_FORM_string:
        return string_in(unit->info, PART_INFO, value.number);
    case DW_FORM_strp:
        return string_in(unit->info, PART_STR, value.number);
    case DW_FORM_line_strp:
        return string_in(unit->info, PART_LINE_STR, value.number);
    case DW_FORM_GNU_strp_alt:
    case DW_FORM_strp_sup:
        return string_in(unit->info->alternate, PART_STR, value.number);
    case DW_FORM_GNU_str_index:
    case DW_FORM_strx:
    case DW_FORM_strx1 ... DW_FORM_strx4:
        return read_indexed(unit->info->parts[PART_STR_OFFSETS], unit->str_offsets_base, value.number,
                            unit->offset_size, &value.number)
                   ? string_in(unit->info, PART_STR, value.number)
                   : NULL;
    default:
        return NULL;
    }
}

/* Compilers count the codes up from 1. */
static inline const struct abbreviation *find_abbreviation(const struct abbreviations *table, uint64_t code)
{
    const size_t after = code - 1 < table->count && table->items[code - 1].code == code
                             ? code
                             : VECTOR_UPPER_BOUND(table, code, code);

    return after && table->items[after - 1].code == code ? &table->items[after - 1] : NULL;
}

static bool read_entry(struct dwarf_unit *unit, uint64_t offset, struct die *die)
{
    struct reader reader = reader_in(unit, offset);
    const struct abbreviation *abbreviation = find_abbreviation(unit->abbreviations, read_code(&reader));

    if (!abbreviation || offset < unit->root)
        return false;
    *die = (struct die){unit, abbreviation, offset, reader.position};
    return true;
}

/* Where the root gives no base, as in a split unit, a table starts after the section's first header. */
static void read_bases(struct dwarf_unit *unit, const struct die *root)
{
    const uint64_t length_size = unit->offset_size == 8 ? 12 : 4;

    if (!die_number(root, DW_AT_str_offsets_base, &unit->str_offsets_base) && unit->version >= 5)
        unit->str_offsets_base = length_size + 4;
    if (!die_number(root, DW_AT_rnglists_base, &unit->rnglists_base))
        unit->rnglists_base = length_size + 8;
    if (!die_number(root, DW_AT_addr_base, &unit->addr_base))
        die_number(root, DW_AT_GNU_addr_base, &unit->addr_base);
    if (!die_address(root, DW_AT_low_pc, &unit->base_address))
        die_address(root, DW_AT_entry_pc, &unit->base_address);
    die_number(root, DW_AT_GNU_dwo_id, &unit->dwo_id);
}

bool die_in_unit(struct dwarf_unit *unit, uint64_t offset, struct die *die)
{
    struct die root;

    if (unit && !unit->abbreviations && (unit->abbreviations = dwarf_unit_read_abbreviations(unit)) &&
        read_entry(unit, unit->root, &root))
        read_bases(unit, &root);
    return unit && unit->abbreviations && read_entry(unit, offset, die);
}

bool die_at(const struct debug_info *info, uint64_t offset, struct die *die)
{
    return info && die_in_unit(debug_info_unit_at(info, offset), offset, die);
}

bool die_of_unit(struct dwarf_unit *unit, struct die *root)
{
    return die_in_unit(unit, unit->root, root);
}

bool die_follow(const struct die *die, unsigned attribute, struct die *target)
{
    const struct value value = value_of(die, attribute);

    switch (value.form) {
    case DW_FORM_ref1 ... DW_FORM_ref_udata:
        return read_entry(die->unit, die->unit->offset + value.number, target);
    case DW_FORM_ref_addr:
        return die_at(die->unit->info, value.number, target);
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_ref_sup4:
    case DW_FORM_ref_sup8:
        return die_at(die->unit->info->alternate, value.number, target);
    default:
        return false;
    }
}

bool die_integrate(const struct die *die, unsigned attribute, struct die *holder)
{
    *holder = *die;
    for (size_t i = 0; i < MAX_LINKS; i++) {
        if (die_has(holder, attribute))
            return true;
        if (!die_follow(holder, DW_AT_abstract_origin, holder) &&
            !die_follow(holder, DW_AT_specification, holder))
            break;
    }
    return false;
}

struct die die_origin(struct die die)
{
    for (size_t i = 0; i < MAX_LINKS && die_follow(&die, DW_AT_abstract_origin, &die); i++)
        continue;
    return die;
}

/* An entry's children follow it, and a zero ends each list of children. */
bool die_walk_next(struct die_walk *walk)
{
    struct die *die = &walk->die;
    const struct abbreviation *last = die->abbreviation;
    struct reader reader = last->size == VARIABLE_SIZE ? skip_values(die, last->attribute_count)
                                                       : reader_in(die->unit, die->values + last->size);

    for (walk->depth += last->has_children; walk->depth && !reader.failed; walk->depth--) {
        const uint64_t offset = reader.position, code = read_code(&reader);

        if (code) {
            *die = (struct die){die->unit, find_abbreviation(die->unit->abbreviations, code), offset,
                                reader.position};
            return die->abbreviation;
        }
    }
    return false;
}

struct die_ranges die_ranges(const struct die *die)
{
    const struct dwarf_unit *unit = die->unit;
    const struct bytes lists = unit->info->parts[unit->version >= 5 ? PART_RNGLISTS : PART_RANGES];
    struct die_ranges ranges = {.unit = unit, .base = unit->base_address};
    uint64_t size, offset;

    if (die_address(die, DW_AT_low_pc, &ranges.start)) {
        const bool has_size = die_number(die, DW_AT_high_pc, &size);

        ranges.end = has_size ? ranges.start + size : 0;
        ranges.has_single_range = has_size || die_address(die, DW_AT_high_pc, &ranges.end);
        if (ranges.has_single_range)
            return ranges;
    }

    const struct value value = value_of(die, DW_AT_ranges);
    if (value.form == DW_FORM_rnglistx &&
        read_indexed(lists, unit->rnglists_base, value.number, unit->offset_size, &offset))
        ranges.list = reader_at(lists, unit->rnglists_base + offset);
    else if (value.form == DW_FORM_sec_offset || value.form == DW_FORM_data4 || value.form == DW_FORM_data8)
        ranges.list = reader_at(lists, unit->ranges_base + value.number);
    return ranges;
}

static uint64_t read_address(struct die_ranges *ranges, bool is_indexed)
{
    uint64_t elf_address;

    if (!is_indexed)
        return reader_unsigned(&ranges->list, ranges->unit->address_size);
    ranges->list.failed |= !address_at_index(ranges->unit, reader_uleb128(&ranges->list), &elf_address);
    return elf_address;
}

/* .debug_rnglists */
static bool next_range_v5(struct die_ranges *ranges)
{
    const uint8_t kind = reader_u8(&ranges->list);

    switch (kind) {
    case DW_RLE_base_address:
    case DW_RLE_base_addressx:
        ranges->start = ranges->end = ranges->base = read_address(ranges, kind == DW_RLE_base_addressx);
        return true;
    case DW_RLE_offset_pair:
        ranges->start = ranges->base + reader_uleb128(&ranges->list);
        ranges->end = ranges->base + reader_uleb128(&ranges->list);
        return true;
    case DW_RLE_start_end:
    case DW_RLE_startx_endx:
        ranges->start = read_address(ranges, kind == DW_RLE_startx_endx);
        ranges->end = read_address(ranges, kind == DW_RLE_startx_endx);
        return true;
    case DW_RLE_start_length:
    case DW_RLE_startx_length:
        ranges->start = read_address(ranges, kind == DW_RLE_startx_length);
        ranges->end = ranges->start + reader_uleb128(&ranges->list);
        return true;
    default:
        return false;
    }
}

/* .debug_ranges: pairs of offsets. The largest address starts a pair that sets the base. */
static bool next_range_v2(struct die_ranges *ranges)
{
    const uint64_t first = read_address(ranges, false), second = read_address(ranges, false);

    if (first == (ranges->unit->address_size == 8 ? UINT64_MAX : UINT32_MAX)) {
        ranges->start = ranges->end = ranges->base = second;
    } else {
        ranges->start = ranges->base + first;
        ranges->end = ranges->base + second;
    }
    return first || second;
}

bool die_ranges_next(struct die_ranges *ranges)
{
    if (ranges->has_single_range) {
        ranges->has_single_range = false;
        return true;
    }
    return (ranges->unit->version >= 5 ? next_range_v5(ranges) : next_range_v2(ranges)) &&
           !ranges->list.failed;
}
