/*
 * DWARF as a source: inlined calls, lines, and the names that no symbol table has.
 *
 * A profile touches a small part of a program, so each level is read when an address first needs it: opening
 * indexes the units, a unit indexes its functions, and a function builds its tree of inlined calls.
 * .debug_line is not even decompressed until a line is asked for, nor a .dwo file opened until its unit is.
 */
#include "symbols/dwarf_source.h"

#include "base/hash.h"
#include "base/map.h"
#include "dwarf/file.h"
#include "dwarf/functions.h"
#include "dwarf/lines.h"
#include "dwarf/sections.h"
#include "symbols/split_files.h"

#define MAX_SEARCHED_SIZE (256 << 20) /* bytes of .debug_info; that takes a second or two */
#define MAX_UNITS_AT_ADDRESS 64

struct unit {
    struct die root;
    struct die body; /* the root of its split unit; else `root` again */
    bool lacks_body; /* it is a skeleton, and its split unit was not found */
    bool tried_functions;
    struct spans functions;
    struct map trees; /* by the offset of their entry */
    bool tried_lines;
    struct line_table *lines; /* may be NULL; belongs to `line_tables` */
};

struct dwarf_names {
    struct dwarf_file file;
    struct split_files split;
    const char *alternate_problem; /* why its dwz alternate is missing; or NULL */
    bool has_warned;
    struct spans unit_spans;
    struct map units;       /* by the offset of their root */
    struct map line_tables; /* by their offset, since units may share one */
    bool tried_line_section;
    struct bytes line_section;
    uint64_t line_bytes_read;
    bool tried_definitions, has_all_definitions;
    struct map definitions; /* a set of the hashes of their names */
    struct arena arena;
};

static void dwarf_names_free(void *source)
{
    struct dwarf_names *names = source;

    if (!names)
        return;
    MAP_FOR_EACH (slot, &names->units) {
        struct unit *unit = slot->value;

        MAP_FOR_EACH (tree, &unit->trees)
            inline_tree_free(tree->value);
        map_deinit(&unit->trees);
        free(unit->functions.items);
    }
    MAP_FOR_EACH (slot, &names->line_tables)
        line_table_free(slot->value);
    map_deinit(&names->units);
    map_deinit(&names->definitions);
    map_deinit(&names->line_tables);
    free(names->unit_spans.items);
    arena_deinit(&names->arena);
    split_files_deinit(&names->split);
    dwarf_file_deinit(&names->file);
    free(names);
}
DEFINE_AUTO(dwarf_names)

void *dwarf_source_open_file(struct locator *locator, const struct module *module,
                             const struct object *object)
{
    AUTO(dwarf_names) struct dwarf_names *names = calloc(1, sizeof(*names));

    if (!names || !locator_open_dwarf(locator, module, object, &names->file, &names->unit_spans))
        return NULL;

    const char *alternate = object_dwarf_altlink(object).path;
    if (*alternate && !names->file.alternate.object)
        names->alternate_problem = arena_printf(&names->arena, MISSING_ALTERNATE, alternate);
    names->split = (struct split_files){.locator = locator, .module = module, .object = object};
    return TAKE(names);
}

static void *open_source(struct locator *locator, const struct module *module)
{
    const struct object *object;
    void *source = NULL;

    for (size_t i = 0; !source && (object = locator_file(locator, module, i)); i++)
        source = dwarf_source_open_file(locator, module, object);
    return source;
}

/* Without its split unit, a skeleton still has lines, and with clang's -fsplit-dwarf-inlining more. */
static struct unit *open_unit(struct dwarf_names *names, uint64_t root_offset)
{
    struct unit *unit = map_get(&names->units, root_offset);
    struct split_unit split;
    struct die root;

    if (unit || !die_at(&names->file.own.entries, root_offset, &root))
        return unit;
    unit = arena_alloc(&names->arena, sizeof(*unit));
    if (!unit || !map_put(&names->units, root_offset, unit))
        return NULL;
    unit->root = unit->body = root;
    if (!skeleton_dwo_name(&root))
        return unit;
    unit->lacks_body = !split_files_find(&names->split, &root, &split);
    if (!unit->lacks_body) {
        unit->body = split.root;
        dwarf_file_allow_ranges(&names->file, split.root.unit->info);
    }
    return unit;
}

/* `span` may be NULL. */
static struct unit *unit_of(struct dwarf_names *names, const struct code_span *span)
{
    struct unit *unit = span ? open_unit(names, span->owner) : NULL;

    if (unit && !unit->tried_functions) {
        unit->tried_functions = true;
        if (!dwarf_index_functions(&names->file, &unit->body, &unit->functions))
            unit->functions.count = 0;
    }
    return unit;
}

static struct unit *unit_at(struct dwarf_names *names, uint64_t elf_address)
{
    return unit_of(names, spans_find(&names->unit_spans, elf_address, SPAN_FIRST));
}

/* `span` is one of the unit's functions, or NULL. */
static bool function_of(const struct unit *unit, const struct code_span *span, struct die *function)
{
    return span && die_in_unit(unit->body.unit, span->owner, function);
}

static const struct inline_tree *tree_at(struct dwarf_names *names, struct unit *unit, uint64_t elf_address)
{
    const struct code_span *span = spans_find(&unit->functions, elf_address, SPAN_LAST);
    const struct inline_tree *known = span ? map_get(&unit->trees, span->owner) : NULL;
    struct die die;

    if (known || !function_of(unit, span, &die))
        return known;

    AUTO(inline_tree) struct inline_tree *tree = inline_tree_new(&names->file, &die);
    return tree && map_put(&unit->trees, span->owner, tree) ? TAKE(tree) : NULL;
}

static struct line_table *read_lines(struct dwarf_names *names, const struct die *root)
{
    uint64_t offset;
    if (!die_number(root, DW_AT_stmt_list, &offset))
        return NULL;
    if (!names->tried_line_section)
        names->line_section = object_debug_bytes(names->file.object, "line");
    names->tried_line_section = true;

    struct line_table *known = map_get(&names->line_tables, offset);
    struct reader section = reader_at(names->line_section, offset);
    /* Only tables that overlap can add up to more than their section. */
    if (known || section.failed || names->line_bytes_read >= section.bytes.size)
        return known;

    const char *comp_dir = die_string(root, DW_AT_comp_dir) ?: "";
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

bool dwarf_source_function_at(void *source, uint64_t elf_address, struct die *function)
{
    const struct unit *unit = unit_at(source, elf_address);

    return unit && function_of(unit, spans_find(&unit->functions, elf_address, SPAN_LAST), function);
}

static bool find_function(void *source, uint64_t elf_address, struct function *function)
{
    struct dwarf_names *names = source;
    const struct unit *unit = unit_at(names, elf_address);
    const struct code_span *span = unit ? spans_find(&unit->functions, elf_address, SPAN_LAST) : NULL;
    struct die die;

    if (!function_of(unit, span, &die))
        return false;
    /* A cold part counts from its own start, as it does in a symbol table. */
    *function =
        (struct function){.name = dwarf_function_name(&die), .start = span->start, .is_private = true};
    return function->name;
}

/* `table` may be NULL. */
static struct source_line source_line_of(struct dwarf_names *names, struct line_table *table, uint32_t file,
                                         uint32_t line)
{
    const char *path = table ? source_paths_get(&table->paths, file, &names->arena) : NULL;

    return (struct source_line){.file = path, .line = path ? line : 0};
}

/* Once for each file. `problem` may be NULL. */
static void warn(struct dwarf_names *names, const char *problem)
{
    if (problem && !names->has_warned)
        locator_note_lost_inlines(names->split.locator, names->split.module, problem);
    names->has_warned |= problem != NULL;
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
    if (!tree) {
        if (unit->lacks_body)
            warn(names, names->split.problem);
        return row && VECTOR_PUSH(lines, place);
    }
    for (size_t index = inline_tree_find(tree, elf_address);;) {
        const struct inlined_call *call = &tree->calls.items[index];

        place.function = inline_tree_name(tree, index);
        if (!VECTOR_PUSH(lines, place))
            return false;
        if (!index)
            return true;
        if (!place.function)
            warn(names, names->alternate_problem);
        place = source_line_of(names, table, call->file, call->line);
        index = call->caller;
    }
}

enum return_site dwarf_source_return_site(void *source, uint64_t elf_address)
{
    struct die die;

    if (!dwarf_source_function_at(source, elf_address - 1, &die))
        return RETURN_SITE_UNKNOWN;
    for (struct die_walk walk = {.die = die}; die_walk_next(&walk);) {
        const unsigned tag = die_tag(&walk.die);
        const unsigned attribute = tag == DW_TAG_call_site ? DW_AT_call_return_pc : DW_AT_low_pc;
        uint64_t address;

        if ((tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) &&
            die_address(&walk.die, attribute, &address) && address == elf_address)
            return RETURN_SITE_YES;
    }
    return die_has(&die, DW_AT_call_all_calls) || die_has(&die, DW_AT_GNU_all_call_sites)
               ? RETURN_SITE_NO
               : RETURN_SITE_UNKNOWN;
}

/* The assembler describes each symbol as a function, aliases too. */
static bool is_assembly(const struct die *root)
{
    uint64_t language;

    return die_number(root, DW_AT_language, &language) && language == DW_LANG_Mips_Assembler;
}

void dwarf_source_functions_at(void *source, uint64_t elf_address, struct name_list *found)
{
    struct dwarf_names *names = source;
    const struct code_span *outer = NULL;

    for (size_t i = 0;
         i < MAX_UNITS_AT_ADDRESS && (outer = spans_next(&names->unit_spans, elf_address, outer)); i++) {
        struct unit *unit = unit_of(names, outer);

        if (!unit || !unit->functions.count || is_assembly(&unit->body))
            continue;
        for (const struct code_span *span = NULL; (span = spans_next(&unit->functions, elf_address, span));) {
            struct die die;
            const char *name = span->start == elf_address && function_of(unit, span, &die)
                                   ? dwarf_function_name(&die)
                                   : NULL;

            if (name && !VECTOR_PUSH(found, name))
                return;
        }
    }
}

/* A unit whose code was all folded away has no span, so every one is read. False unless all were. */
static bool find_definitions(struct dwarf_names *names)
{
    uint64_t size = names->file.own.entries.parts[PART_INFO].size;

    VECTOR_FOR_EACH (header, &names->file.own.entries.units) {
        if (size > MAX_SEARCHED_SIZE)
            return false;

        const struct unit *unit = open_unit(names, header->root);
        if (!unit || is_assembly(&unit->body))
            continue;
        if (unit->lacks_body)
            return false;
        if (unit->body.unit != header)
            size += unit->body.unit->end - unit->body.unit->offset;
        for (struct die_walk walk = {.die = unit->body}; die_walk_next(&walk);) {
            const char *name = walk.depth == 1 && die_tag(&walk.die) == DW_TAG_subprogram &&
                                       !die_has(&walk.die, DW_AT_declaration)
                                   ? dwarf_function_name(&walk.die)
                                   : NULL;

            if (name && !map_put(&names->definitions, hash_bytes(name, strlen(name)), names))
                return false;
        }
    }
    return true;
}

bool dwarf_source_can_search(void *source, uint64_t elf_address)
{
    struct dwarf_names *names = source;

    if (!spans_next(&names->unit_spans, elf_address, NULL))
        return false;
    if (!names->tried_definitions)
        names->has_all_definitions = find_definitions(names);
    names->tried_definitions = true;
    return names->has_all_definitions;
}

bool dwarf_source_defines(void *source, const char *name, size_t length)
{
    const struct dwarf_names *names = source;

    return map_get(&names->definitions, hash_bytes(name, length));
}

bool dwarf_source_read_units(void *source, uint64_t max_size)
{
    struct dwarf_names *names = source;
    uint64_t size = 0;

    VECTOR_FOR_EACH (span, &names->unit_spans) {
        if (size > max_size)
            return false;

        const struct unit *unit = map_get(&names->units, span->owner) ? NULL : unit_of(names, span);
        size += unit ? unit->body.unit->end - unit->body.unit->offset : 0;
    }
    return true;
}

/* A function has a span for each of its ranges, in each unit that uses it. */
struct error *dwarf_source_visit_trees(void *source,
                                       void (*visit)(void *context, const struct inline_tree *tree),
                                       void *context, bool *is_whole)
{
    struct dwarf_names *names = source;
    SCOPED(map) struct map seen = {0};
    struct die die;

    *is_whole = true;
    MAP_FOR_EACH (slot, &names->units) {
        const struct unit *unit = slot->value;

        *is_whole &= !unit->lacks_body;
        VECTOR_FOR_EACH (span, &unit->functions) {
            if (!function_of(unit, span, &die) || map_get(&seen, (uintptr_t)die_identity(&die)) ||
                map_get(&seen, ~span->start))
                continue;
            TRY_ALLOC(map_put(&seen, (uintptr_t)die_identity(&die), names) &&
                      map_put(&seen, ~span->start, names));

            AUTO(inline_tree) struct inline_tree *tree = inline_tree_new(&names->file, &die);
            if (tree)
                visit(context, tree);
            else
                *is_whole = false;
        }
    }
    return NULL;
}

const struct symbol_source dwarf_source = {
    .open = open_source, .close = dwarf_names_free, .find_function = find_function, .find_lines = find_lines};
