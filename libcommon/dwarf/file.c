#include "dwarf/file.h"

#include "dwarf/sections.h"

void spans_sort(struct spans *spans)
{
    uint64_t reach = 0;

    VECTOR_SORT_BY(spans, start);
    VECTOR_FOR_EACH (span, spans)
        span->reach = reach = MAX(reach, span->end);
}

const struct code_span *spans_next(const struct spans *spans, uint64_t elf_address,
                                   const struct code_span *previous)
{
    size_t i = previous ? (size_t)(previous - spans->items) : VECTOR_UPPER_BOUND(spans, start, elf_address);

    while (i-- > 0 && spans->items[i].reach > elf_address)
        if (elf_address < spans->items[i].end)
            return &spans->items[i];
    return NULL;
}

const struct code_span *spans_find(const struct spans *spans, uint64_t elf_address, enum span_choice choice)
{
    const struct code_span *best = NULL;

    for (const struct code_span *span = NULL; (span = spans_next(spans, elf_address, span));)
        if (!best || (choice == SPAN_FIRST ? span->owner < best->owner : span->owner > best->owner))
            best = span;
    return best;
}

enum {
    MAX_UNITS = 1 << 19,
    COST_OF_UNIT = 1024,      /* bytes that libdw allocates for one, however small it is */
    COST_OF_ABBREV_BYTE = 16, /* once it is decoded, at most */
};

/* In the order of `enum dwarf_part`. */
#define NAME_PARTS "info", "abbrev", "str", "str_offsets", "rnglists", "line_str", "addr", "ranges"

static const char *const name_parts[] = {NAME_PARTS, NULL};
static const char *const value_parts[] = {NAME_PARTS, "types", "loc", "loclists", NULL};

static bool open_handle(struct dwarf_handle *handle, const struct object *object)
{
    struct debug_info *entries = &handle->entries;

    handle->object = object;
    for (size_t i = 0; i < PART_COUNT; i++)
        entries->parts[i] = object_debug_bytes(object, name_parts[i]);
    return debug_info_list_units(entries, MAX_UNITS) &&
           read_budget_covers(&object->cache->budget,
                              entries->units.count * COST_OF_UNIT +
                                  entries->parts[PART_ABBREV].size * COST_OF_ABBREV_BYTE);
}

void dwarf_file_set_alternate(struct dwarf_file *file, const struct object *alternate)
{
    if (alternate && open_handle(&file->alternate, alternate))
        file->own.entries.alternate = &file->alternate.entries;
}

bool dwarf_file_begin_libdw(struct dwarf_file *file)
{
    if (!(file->own.dwarf = object_dwarf_begin(file->object, value_parts)))
        return false;
    file->own.types = object_debug_bytes(file->object, "types");
    if (file->own.entries.alternate &&
        (file->alternate.dwarf = object_dwarf_begin(file->alternate.object, name_parts)))
        dwarf_setalt(file->own.dwarf, file->alternate.dwarf);
    return true;
}

/* By sections, since an executable segment may start at 0. A debug file keeps their addresses. */
static void find_code(struct dwarf_file *file)
{
    file->code_start = UINT64_MAX;
    OBJECT_FOR_EACH_SECTION (section, file->object) {
        if ((section.header.sh_flags & SHF_EXECINSTR) && section.header.sh_addr) {
            file->code_start = MIN(file->code_start, section.header.sh_addr);
            file->code_end = MAX(file->code_end, section.header.sh_addr + section.header.sh_size);
        }
    }
}

bool dwarf_file_init(struct dwarf_file *file, const struct object *object)
{
    *file = (struct dwarf_file){.object = object};
    if (!object_debug_bytes(object, "info").size || !open_handle(&file->own, object))
        return false;
    find_code(file);
    dwarf_file_allow_ranges(file, &file->own.entries);
    file->ranges_left += file->own.entries.parts[PART_RANGES].size;
    return true;
}

/* A range takes at least three bytes, so this allows for lists that are legitimately shared. */
void dwarf_file_allow_ranges(struct dwarf_file *file, const struct debug_info *info)
{
    file->ranges_left += info->parts[PART_INFO].size + info->parts[PART_RNGLISTS].size;
}

void dwarf_file_deinit(struct dwarf_file *file)
{
    dwarf_end(TAKE(file->own.dwarf));
    dwarf_end(TAKE(file->alternate.dwarf));
    debug_info_deinit(&file->own.entries);
    debug_info_deinit(&file->alternate.entries);
}

bool dwarf_file_has_code(const struct dwarf_file *file, uint64_t start, uint64_t end)
{
    return file->code_start <= start && start < end && end <= file->code_end;
}

bool dwarf_file_add_spans(struct dwarf_file *file, const struct die *die, uint64_t owner, struct spans *spans)
{
    for (struct die_ranges range = die_ranges(die); die_ranges_next(&range); file->ranges_left--) {
        if (!file->ranges_left)
            return false;
        if (dwarf_file_has_code(file, range.start, range.end) &&
            !VECTOR_PUSH(spans, (struct code_span){.start = range.start, .end = range.end, .owner = owner}))
            return false;
    }
    return true;
}

const char *dwarf_file_string(const struct dwarf_file *file, Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute value;
    const char *string = dwarf_formstring(dwarf_attr_integrate(die, attribute, &value));
    const struct bytes *own = file->own.entries.parts, *alternate = file->alternate.entries.parts;
    const struct bytes sections[] = {own[PART_STR],       own[PART_INFO],       own[PART_LINE_STR],
                                     alternate[PART_STR], alternate[PART_INFO], alternate[PART_LINE_STR],
                                     file->own.types};

    /* libdw checks where a string starts, but not that it ends. */
    for (size_t i = 0; string && i < ARRAY_SIZE(sections); i++)
        if (*bytes_string_at(sections[i], (uintptr_t)string - (uintptr_t)sections[i].data))
            return string;
    return NULL;
}

/* Reads one unit's part of .debug_aranges. A damaged part is as good as a missing one. */
static bool add_aranges_set(const struct dwarf_file *file, struct reader *section, bool *is_indexed,
                            struct spans *spans)
{
    size_t offset_size;
    struct reader set = dwarf_take_unit(section, &offset_size);
    const uint16_t version = reader_u16(&set);
    const uint64_t offset = reader_unsigned(&set, offset_size);
    const size_t address_size = reader_u8(&set), segment_size = reader_u8(&set);
    const struct dwarf_unit *unit = debug_info_unit_at(&file->own.entries, offset);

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
    is_indexed[unit - file->own.entries.units.items] = !set.failed;
    return true;
}

/*
 * .debug_aranges is the cheap way, as it needs no unit's abbreviations. But clang does not write it, and a
 * program may be linked from both compilers' output, so each unit that it leaves out is asked directly.
 */
bool dwarf_index_units(struct dwarf_file *file, struct spans *spans)
{
    const struct debug_info *entries = &file->own.entries;
    AUTO_FREE bool *is_indexed = calloc(entries->units.count + 1, sizeof(*is_indexed));
    struct reader section = reader_at(object_debug_bytes(file->object, "aranges"), 0);

    if (!is_indexed)
        return false;
    while (reader_left(&section))
        if (!add_aranges_set(file, &section, is_indexed, spans))
            return false;
    VECTOR_FOR_EACH (unit, &entries->units) {
        struct die root;

        if (!is_indexed[unit - entries->units.items] && die_of_unit(unit, &root) &&
            !dwarf_file_add_spans(file, &root, unit->root, spans))
            return false;
    }
    spans_sort(spans);
    return true;
}
