/*
 * DWARF as a source: inlined calls, lines, and the names that no symbol table has.
 *
 * A profile touches a small part of a program, so each level is read when an address first needs it: opening
 * indexes the units, a unit indexes its functions, and a function builds its tree of inlined calls.
 * .debug_line is not even decompressed until a line is asked for.
 */
#include "symbols/dwarf_source.h"

#include <dwarf.h>

#include "base/hash.h"
#include "base/map.h"
#include "dwarf/file.h"
#include "dwarf/functions.h"
#include "dwarf/lines.h"
#include "dwarf/sections.h"

#define MAX_SEARCHED_SIZE (256 << 20) /* bytes of .debug_info; that takes a second or two */
#define MAX_UNITS_AT_ADDRESS 64

struct unit {
    Dwarf_Die root;
    struct spans functions;
    bool tried_lines;
    struct line_table *lines; /* may be NULL; belongs to `line_tables` */
};

struct dwarf_names {
    struct dwarf_file file;
    struct spans unit_spans;
    struct map units, trees; /* by the offset of their entry */
    struct map line_tables;  /* by their offset, since units may share one */
    bool tried_line_section;
    struct bytes line_section;
    uint64_t line_bytes_read;
    bool tried_definitions;
    struct map definitions; /* a set of the hashes of their names */
    struct arena arena;
};

static void dwarf_names_free(void *source)
{
    struct dwarf_names *names = source;

    if (!names)
        return;
    MAP_FOR_EACH (slot, &names->units)
        free(((struct unit *)slot->value)->functions.items);
    MAP_FOR_EACH (slot, &names->trees)
        inline_tree_free(slot->value);
    MAP_FOR_EACH (slot, &names->line_tables)
        line_table_free(slot->value);
    map_deinit(&names->units);
    map_deinit(&names->trees);
    map_deinit(&names->definitions);
    map_deinit(&names->line_tables);
    free(names->unit_spans.items);
    arena_deinit(&names->arena);
    dwarf_file_deinit(&names->file);
    free(names);
}
DEFINE_AUTO(dwarf_names)

static void *open_source(struct locator *locator, const struct module *module)
{
    const struct object *object;

    for (size_t i = 0; (object = locator_file(locator, module, i)); i++) {
        AUTO(dwarf_names) struct dwarf_names *names = calloc(1, sizeof(*names));

        if (names && locator_open_dwarf(locator, module, object, false, &names->file, &names->unit_spans))
            return TAKE(names);
    }
    return NULL;
}

/* `span` may be NULL. */
static struct unit *unit_of(struct dwarf_names *names, const struct code_span *span)
{
    struct unit *unit = span ? map_get(&names->units, span->owner) : NULL;
    if (unit || !span)
        return unit;

    unit = arena_alloc(&names->arena, sizeof(*unit));
    if (!unit || !map_put(&names->units, span->owner, unit))
        return NULL;
    if (!dwarf_offdie(names->file.own.dwarf, span->owner, &unit->root))
        unit->tried_lines = true;
    else if (!dwarf_index_functions(&names->file, &unit->root, &unit->functions))
        unit->functions.count = 0;
    return unit;
}

static struct unit *unit_at(struct dwarf_names *names, uint64_t elf_address)
{
    return unit_of(names, spans_find(&names->unit_spans, elf_address, SPAN_FIRST));
}

static const struct inline_tree *tree_at(struct dwarf_names *names, const struct unit *unit,
                                         uint64_t elf_address)
{
    const struct code_span *span = spans_find(&unit->functions, elf_address, SPAN_LAST);
    const struct inline_tree *known = span ? map_get(&names->trees, span->owner) : NULL;
    Dwarf_Die die;

    if (known || !span || !dwarf_offdie(names->file.own.dwarf, span->owner, &die))
        return known;

    AUTO(inline_tree) struct inline_tree *tree = inline_tree_new(&names->file, &die);
    return tree && map_put(&names->trees, span->owner, tree) ? TAKE(tree) : NULL;
}

static struct line_table *read_lines(struct dwarf_names *names, Dwarf_Die *root)
{
    uint64_t offset;
    if (!line_table_offset(&names->file, root, &offset))
        return NULL;
    if (!names->tried_line_section)
        names->line_section = object_debug_bytes(names->file.object, "line");
    names->tried_line_section = true;

    struct line_table *known = map_get(&names->line_tables, offset);
    struct reader section = reader_at(names->line_section, offset);
    /* Only tables that overlap can add up to more than their section. */
    if (known || section.failed || names->line_bytes_read >= section.bytes.size)
        return known;

    const char *comp_dir = dwarf_file_string(&names->file, root, DW_AT_comp_dir) ?: "";
    AUTO(line_table) struct line_table *table = line_table_new(&names->file, &section, comp_dir);
    names->line_bytes_read += section.failed ? 0 : section.position - offset;
    return table && map_put(&names->line_tables, offset, table) ? TAKE(table) : NULL;
}

static struct line_table *lines_of(struct dwarf_names *names, struct unit *unit)
{
    if (!unit->tried_lines)
        unit->lines = read_lines(names, &unit->root);
    unit->tried_lines = true;
    return unit->lines;
}

static bool find_function(void *source, uint64_t elf_address, struct function *function)
{
    struct dwarf_names *names = source;
    const struct unit *unit = unit_at(names, elf_address);
    const struct code_span *span = unit ? spans_find(&unit->functions, elf_address, SPAN_LAST) : NULL;
    Dwarf_Die die;

    if (!span || !dwarf_offdie(names->file.own.dwarf, span->owner, &die))
        return false;
    /* A cold part counts from its own start, as it does in a symbol table. */
    *function = (struct function){
        .name = dwarf_function_name(&names->file, &die), .start = span->start, .is_private = true};
    return function->name;
}

/* `table` may be NULL. */
static struct source_line source_line_of(struct dwarf_names *names, struct line_table *table, uint32_t file,
                                         uint32_t line)
{
    const char *path = table ? source_paths_get(&table->paths, file, &names->arena) : NULL;

    return (struct source_line){.file = path, .line = path ? line : 0};
}

static bool find_lines(void *source, uint64_t elf_address, bool with_lines, struct source_lines *lines)
{
    struct dwarf_names *names = source;
    struct unit *unit = unit_at(names, elf_address);
    if (!unit)
        return false;

    const struct inline_tree *tree = tree_at(names, unit, elf_address);
    struct line_table *table = with_lines ? lines_of(names, unit) : NULL;
    const struct line_row *row = table ? line_table_find(table, elf_address) : NULL;
    struct source_line place =
        row ? source_line_of(names, table, row->file, row->line) : (struct source_line){0};

    /* Assembly has lines and no functions. */
    if (!tree)
        return row && VECTOR_PUSH(lines, place);
    for (size_t index = inline_tree_find(tree, elf_address);;) {
        const struct inlined_call *call = &tree->calls.items[index];

        place.function = call->function;
        if (!VECTOR_PUSH(lines, place))
            return false;
        if (!index)
            return true;
        place = source_line_of(names, table, call->file, call->line);
        index = call->caller;
    }
}

enum return_site dwarf_source_return_site(void *source, uint64_t elf_address)
{
    struct dwarf_names *names = source;
    const struct unit *unit = unit_at(names, elf_address - 1);
    const struct code_span *span = unit ? spans_find(&unit->functions, elf_address - 1, SPAN_LAST) : NULL;
    Dwarf_Die die;

    if (!span || !dwarf_offdie(names->file.own.dwarf, span->owner, &die))
        return RETURN_SITE_UNKNOWN;
    for (struct dwarf_walk walk = {.die = die}; dwarf_walk_next(&names->file, &walk, true);) {
        const int tag = dwarf_tag(&walk.die);
        const unsigned attribute = tag == DW_TAG_call_site ? DW_AT_call_return_pc : DW_AT_low_pc;
        Dwarf_Attribute value;
        Dwarf_Addr address;

        if ((tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) &&
            !dwarf_formaddr(dwarf_attr(&walk.die, attribute, &value), &address) && address == elf_address)
            return RETURN_SITE_YES;
    }
    return dwarf_hasattr(&die, DW_AT_call_all_calls) || dwarf_hasattr(&die, DW_AT_GNU_all_call_sites)
               ? RETURN_SITE_NO
               : RETURN_SITE_UNKNOWN;
}

/* The assembler describes each symbol as a function, aliases too. */
static bool is_assembly(Dwarf_Die *root)
{
    return dwarf_srclang(root) == DW_LANG_Mips_Assembler;
}

void dwarf_source_functions_at(void *source, uint64_t elf_address, struct name_list *found)
{
    struct dwarf_names *names = source;
    const struct code_span *outer = NULL;

    for (size_t i = 0;
         i < MAX_UNITS_AT_ADDRESS && (outer = spans_next(&names->unit_spans, elf_address, outer)); i++) {
        struct unit *unit = unit_of(names, outer);

        if (!unit || !unit->functions.count || is_assembly(&unit->root))
            continue;
        for (const struct code_span *span = NULL; (span = spans_next(&unit->functions, elf_address, span));) {
            Dwarf_Die die;
            const char *name =
                span->start == elf_address && dwarf_offdie(names->file.own.dwarf, span->owner, &die)
                    ? dwarf_function_name(&names->file, &die)
                    : NULL;

            if (name && !VECTOR_PUSH(found, name))
                return;
        }
    }
}

bool dwarf_source_can_search(void *source, uint64_t elf_address)
{
    const struct dwarf_names *names = source;

    return names->file.own.info.size <= MAX_SEARCHED_SIZE &&
           spans_next(&names->unit_spans, elf_address, NULL);
}

/* A unit whose code was all folded away has no span, so every one is read. */
static void find_definitions(struct dwarf_names *names)
{
    Dwarf *dwarf = names->file.own.dwarf;
    size_t header_size;

    for (Dwarf_Off offset = 0, next;
         !dwarf_nextcu(dwarf, offset, &next, &header_size, NULL, NULL, NULL) && next > offset;
         offset = next) {
        struct dwarf_walk walk = {0};

        if (!dwarf_offdie(dwarf, offset + header_size, &walk.die) || is_assembly(&walk.die))
            continue;
        while (dwarf_walk_next(&names->file, &walk, !walk.depth)) {
            const char *name =
                dwarf_tag(&walk.die) == DW_TAG_subprogram && !dwarf_hasattr(&walk.die, DW_AT_declaration)
                    ? dwarf_function_name(&names->file, &walk.die)
                    : NULL;

            if (name && !map_put(&names->definitions, hash_bytes(name, strlen(name)), names))
                return;
        }
    }
}

bool dwarf_source_defines(void *source, const char *name, size_t length)
{
    struct dwarf_names *names = source;

    if (!names->tried_definitions)
        find_definitions(names);
    names->tried_definitions = true;
    return map_get(&names->definitions, hash_bytes(name, length));
}

const struct symbol_source dwarf_source = {
    .open = open_source, .close = dwarf_names_free, .find_function = find_function, .find_lines = find_lines};
