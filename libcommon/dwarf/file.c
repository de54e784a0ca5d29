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
    COST_OF_UNIT = 1024, /* bytes that libdw allocates for one, however small it is */
};

#define NAME_PARTS "info", "abbrev", "str", "line_str", "str_offsets", "addr", "ranges", "rnglists"

static const char *const name_parts[] = {NAME_PARTS, NULL};
static const char *const value_parts[] = {NAME_PARTS, "types", "loc", "loclists", NULL};

static bool open_handle(struct dwarf_handle *handle, const struct object *object, const char *const *parts)
{
    handle->dwarf = object_dwarf_begin(object, parts);
    handle->info = object_debug_bytes(object, "info");
    handle->str = object_debug_bytes(object, "str");
    handle->line_str = object_debug_bytes(object, "line_str");
    return handle->dwarf;
}

void dwarf_file_set_alternate(struct dwarf_file *file, const struct object *alternate)
{
    if (alternate && open_handle(&file->alternate, alternate, name_parts))
        dwarf_setalt(file->own.dwarf, file->alternate.dwarf);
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

bool dwarf_file_init(struct dwarf_file *file, const struct object *object, bool with_locations)
{
    *file = (struct dwarf_file){.object = object};
    if (!object_debug_bytes(object, "info").size ||
        !open_handle(&file->own, object, with_locations ? value_parts : name_parts))
        return false;
    find_code(file);
    /* A range takes at least three bytes, so this allows for lists that are legitimately shared. */
    file->ranges_left = file->own.info.size + object_debug_bytes(object, "ranges").size +
                        object_debug_bytes(object, "rnglists").size;
    if (with_locations)
        file->own.types = object_debug_bytes(object, "types");
    return true;
}

void dwarf_file_deinit(struct dwarf_file *file)
{
    dwarf_end(TAKE(file->own.dwarf));
    dwarf_end(TAKE(file->alternate.dwarf));
}

bool dwarf_file_has_code(const struct dwarf_file *file, uint64_t start, uint64_t end)
{
    return file->code_start <= start && start < end && end <= file->code_end;
}

bool dwarf_file_add_spans(struct dwarf_file *file, Dwarf_Die *die, uint64_t owner, struct spans *spans)
{
    Dwarf_Addr base, start, end;

    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0; file->ranges_left--) {
        if (!file->ranges_left)
            return false;
        if (dwarf_file_has_code(file, start, end) &&
            !VECTOR_PUSH(spans, (struct code_span){.start = start, .end = end, .owner = owner}))
            return false;
    }
    return true;
}

const char *dwarf_file_string(const struct dwarf_file *file, Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute value;
    const char *string = dwarf_formstring(dwarf_attr_integrate(die, attribute, &value));
    const struct bytes sections[] = {file->own.str,       file->own.info,       file->own.line_str,
                                     file->alternate.str, file->alternate.info, file->alternate.line_str,
                                     file->own.types};

    /* libdw checks where a string starts, but not that it ends. */
    for (size_t i = 0; string && i < ARRAY_SIZE(sections); i++)
        if (*bytes_string_at(sections[i], (uintptr_t)string - (uintptr_t)sections[i].data))
            return string;
    return NULL;
}

struct reader dwarf_take_unit(struct reader *section, size_t *offset_size)
{
    const uint32_t length = reader_u32(section);

    *offset_size = length == UINT32_MAX ? 8 : 4;
    return reader_at(reader_take(section, length == UINT32_MAX ? reader_u64(section) : length), 0);
}

/*
 * Going back up with dwarf_siblingof() would read each subtree again at every level, where the compiler wrote
 * no DW_AT_sibling. But after a last child it gives the address of the zero that ends the list, and the next
 * entry follows one such zero for each level that ends there.
 */
static bool ascend(const struct dwarf_file *file, struct dwarf_walk *walk, const void *end_of_list)
{
    struct reader reader = reader_at(file->own.info, (uintptr_t)end_of_list - (uintptr_t)file->own.info.data);
    const Dwarf_CU *unit = walk->die.cu;

    while (walk->depth && reader_left(&reader)) {
        const size_t offset = reader.position;

        if (reader_u8(&reader))
            return dwarf_offdie(file->own.dwarf, offset, &walk->die) && walk->die.cu == unit;
        walk->depth--;
    }
    return false;
}

bool dwarf_walk_next(const struct dwarf_file *file, struct dwarf_walk *walk, bool descend)
{
    Dwarf_Die next = {0};

    if (descend && dwarf_haschildren(&walk->die) > 0 && !dwarf_child(&walk->die, &next)) {
        walk->depth++;
    } else {
        const int status = walk->depth ? dwarf_siblingof(&walk->die, &next) : -1;

        if (status < 0 || (uintptr_t)next.addr <= (uintptr_t)walk->die.addr)
            return false;
        if (status > 0)
            return ascend(file, walk, next.addr);
    }
    walk->die = next;
    return true;
}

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
static bool add_aranges_set(const struct dwarf_file *file, struct reader *section, struct units *units,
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

/*
 * .debug_aranges is the cheap way, as it needs no unit's abbreviations. But clang does not write it, and a
 * program may be linked from both compilers' output, so each unit that it leaves out is asked directly.
 */
bool dwarf_index_units(struct dwarf_file *file, struct spans *spans)
{
    AUTO_VECTOR struct units units = {0};
    struct reader section = reader_at(object_debug_bytes(file->object, "aranges"), 0);

    if (!list_units(file, &units) ||
        !read_budget_covers(&file->object->cache->budget, units.count * COST_OF_UNIT))
        return false;
    while (reader_left(&section))
        if (!add_aranges_set(file, &section, &units, spans))
            return false;
    VECTOR_FOR_EACH (unit, &units) {
        Dwarf_Die root;

        if (!unit->is_indexed && dwarf_offdie(file->own.dwarf, unit->root, &root) &&
            !dwarf_file_add_spans(file, &root, unit->root, spans))
            return false;
    }
    spans_sort(spans);
    return true;
}
