/*
 * Finds a program's types and constants by name. Every unit that includes a header has its own copy of them,
 * so duplicates are the rule, and are harmless as long as their members and offsets agree.
 */
#include "probe/types/dwarf_program.h"

#include "dwarf/functions.h"
#include "probe/syntax/words.h"

struct indexer {
    struct name_index *names;
    const struct dwarf_file *file;
    struct map seen_units;
    uint64_t entries_left; /* false sibling links could lead to each entry many times */
};

static void add(struct indexer *indexer, Dwarf_Die *die, const char *name, uint64_t scope)
{
    struct name_index *names = indexer->names;
    const uint64_t key = hash_name(name);
    const struct dwarf_name entry = {*die, name, scope, map_get(&names->chains, key)};
    struct dwarf_name *kept = arena_copy(&names->arena, &entry, sizeof(entry));

    if (!kept || !map_put(&names->chains, key, kept))
        indexer->entries_left = 0;
}

static void read_unit(struct indexer *indexer, Dwarf_Die *unit, size_t depth);

static void read_children(struct indexer *indexer, Dwarf_Die *parent, uint64_t scope, size_t depth)
{
    ENTRY_FOR_EACH_CHILD (child, parent) {
        if (!indexer->entries_left || depth >= ENTRY_MAX_DEPTH)
            return;
        indexer->entries_left--;

        const int tag = dwarf_tag(&child);
        const bool holds_names =
            tag == DW_TAG_namespace || tag == DW_TAG_enumeration_type || entry_is_record(&child);
        Dwarf_Attribute link;
        Dwarf_Die imported;

        if (tag == DW_TAG_imported_unit &&
            dwarf_formref_die(dwarf_attr(&child, DW_AT_import, &link), &imported))
            read_unit(indexer, &imported, depth + 1);
        if (!holds_names && tag != DW_TAG_typedef && tag != DW_TAG_enumerator && tag != DW_TAG_variable)
            continue;

        const char *name = dwarf_file_string(indexer->file, &child, DW_AT_name);
        if (name && tag != DW_TAG_namespace)
            add(indexer, &child, name, scope);
        if (holds_names)
            read_children(indexer, &child, hash_word(scope + hash_name(name ?: "")), depth + 1);
    }
}

static void read_unit(struct indexer *indexer, Dwarf_Die *unit, size_t depth)
{
    const uint64_t key = (uintptr_t)unit->addr;

    if (!map_get(&indexer->seen_units, key) && map_put(&indexer->seen_units, key, unit->addr))
        read_children(indexer, unit, 0, depth);
}

/* Indexes, once, the view's unit and what it imports; or every unit, in the view of the whole program. */
static const struct name_index *names_of(struct dwarf_view *view)
{
    const struct dwarf_file *file = &view->program->file;
    struct indexer indexer = {
        .names = &view->names,
        .file = file,
        .entries_left = file->own.entries.parts[PART_INFO].size + file->own.types.size +
                        file->alternate.entries.parts[PART_INFO].size,
    };
    Dwarf_Die root = view->unit;

    if (view->names.is_read)
        return &view->names;
    view->names.is_read = true;
    if (view->unit.addr)
        read_unit(&indexer, &root, 0);
    /* The alternate's units count only when they are imported, since it serves other programs too. */
    for (Dwarf_CU *at = NULL;
         !view->unit.addr && !dwarf_get_units(file->own.dwarf, at, &at, NULL, NULL, &root, NULL);)
        if (root.addr)
            read_unit(&indexer, &root, 0);
    map_deinit(&indexer.seen_units);
    return &view->names;
}

/* Returns the entry with that name that follows `previous`, or the first if that is NULL; or NULL. */
static struct dwarf_name *name_index_next(const struct name_index *names, const char *name,
                                          const struct dwarf_name *previous)
{
    struct dwarf_name *entry = previous ? previous->next : map_get(&names->chains, hash_name(name));

    while (entry && strcmp(entry->name, name) != 0)
        entry = entry->next;
    return entry;
}

static uint64_t mix_name(uint64_t hash, const struct dwarf_file *file, Dwarf_Die *die)
{
    return hash_word(hash + hash_name(dwarf_file_string(file, die, DW_AT_name) ?: ""));
}

/* Hashes a type's size and members. What it points to does not count, since that may be only declared. */
static uint64_t fingerprint(const struct dwarf_file *file, Dwarf_Die type)
{
    if (dwarf_tag(&type) == DW_TAG_typedef && entry_type(&type, &type) != ENTRY_TYPE_FOUND)
        return 0;
    if (dwarf_tag(&type) == DW_TAG_pointer_type)
        return entry_type(&type, &type) == ENTRY_TYPE_FOUND ? mix_name(1, file, &type) : 1;

    uint64_t hash = hash_word(entry_number_or(&type, DW_AT_byte_size, 0));
    size_t visits = 0;

    if (dwarf_tag(&type) == DW_TAG_base_type)
        return hash + entry_number_or(&type, DW_AT_encoding, 0);
    ENTRY_FOR_EACH_CHILD (child, &type) {
        uint64_t bit_offset;

        if (visits++ == ENTRY_MAX_VISITS)
            break;
        if (entry_is_part(&child) && entry_bit_offset(&child, &bit_offset))
            hash = mix_name(hash + bit_offset, file, &child);
    }
    return hash;
}

/* The candidates for one name. A definition beats a declaration. */
struct choice {
    Dwarf_Die die; /* `addr` is NULL if there was none */
    bool is_defined, is_ambiguous;
    uint64_t fingerprint;
};

static bool is_only_declared(Dwarf_Die die)
{
    if (dwarf_tag(&die) == DW_TAG_typedef && entry_type(&die, &die) != ENTRY_TYPE_FOUND)
        return false;
    return dwarf_hasattr(&die, DW_AT_declaration);
}

static void consider(struct choice *choice, const struct dwarf_file *file, Dwarf_Die die)
{
    if (is_only_declared(die)) {
        choice->die = choice->die.addr ? choice->die : die;
        return;
    }

    const uint64_t own = fingerprint(file, die);
    if (choice->is_defined)
        choice->is_ambiguous |= own != choice->fingerprint;
    else
        *choice = (struct choice){.die = die, .is_defined = true, .fingerprint = own};
}

bool dwarf_complete(struct dwarf_program *program, Dwarf_Die *record)
{
    if (!dwarf_hasattr(record, DW_AT_declaration))
        return true;

    const char *name = dwarf_file_string(&program->file, record, DW_AT_name) ?: "";
    const struct name_index *names = names_of(&program->whole);
    struct choice choice = {0};
    uint64_t scope = 0;

    for (struct dwarf_name *entry = NULL; (entry = name_index_next(names, name, entry));)
        if (entry->die.addr == record->addr)
            scope = entry->scope;
    for (struct dwarf_name *entry = NULL; (entry = name_index_next(names, name, entry));)
        if (entry->scope == scope && entry_is_record(&entry->die))
            consider(&choice, &program->file, entry->die);
    if (!choice.is_defined || choice.is_ambiguous)
        return false;
    *record = choice.die;
    return true;
}

static bool matches_tag(Dwarf_Die *die, enum type_tag tag)
{
    static const int dwarf_tags[] = {[TAG_TYPEDEF] = DW_TAG_typedef,
                                     [TAG_STRUCT] = DW_TAG_structure_type,
                                     [TAG_UNION] = DW_TAG_union_type,
                                     [TAG_ENUM] = DW_TAG_enumeration_type};
    const int own = dwarf_tag(die) == DW_TAG_class_type ? DW_TAG_structure_type : dwarf_tag(die);

    /* Only C needs a keyword before a struct's name. dwz's partial units do not give their language. */
    return own == dwarf_tags[tag] || (tag == TAG_TYPEDEF && own != DW_TAG_enumerator &&
                                      own != DW_TAG_variable && entry_language(die) != LANGUAGE_C);
}

static struct choice choose_type(struct dwarf_view *view, enum type_tag tag, const char *name)
{
    const struct name_index *names = names_of(view);
    struct choice choice = {0};

    for (struct dwarf_name *entry = NULL; (entry = name_index_next(names, name, entry));)
        if (matches_tag(&entry->die, tag))
            consider(&choice, &view->program->file, entry->die);
    return choice;
}

/* Offers the types with `tag`, or the constants if that is NULL. */
static void offer_names(struct dwarf_program *program, const enum type_tag *tag, struct suggestion *near)
{
    MAP_FOR_EACH (slot, &program->whole.names.chains) {
        for (struct dwarf_name *entry = slot->value; near && entry; entry = entry->next) {
            if (tag ? matches_tag(&entry->die, *tag) : dwarf_tag(&entry->die) == DW_TAG_enumerator) {
                suggestion_offer(near, entry->name);
                break;
            }
        }
    }
}

static const struct type *dwarf_find_type(struct type_source *source, enum type_tag tag, const char *name,
                                          struct suggestion *near)
{
    struct dwarf_view *view = (struct dwarf_view *)source;
    struct dwarf_program *program = view->program;
    struct choice choice = choose_type(view, tag, name);

    if (!choice.die.addr)
        choice = choose_type(&program->whole, tag, name);
    if (!choice.die.addr) {
        offer_names(program, &tag, near);
        return NULL;
    }
    if (choice.is_ambiguous)
        return type_ambiguous(tag, name, "the program", &program->arena);
    return dwarf_tag(&choice.die) == DW_TAG_typedef ? dwarf_type_of(program, &choice.die)
                                                    : dwarf_type(program, choice.die);
}

/* Counts the different values of a name, up to two. */
static size_t count_values(struct dwarf_view *view, const char *name, int64_t *value)
{
    const struct name_index *names = names_of(view);
    size_t count = 0;

    for (struct dwarf_name *entry = NULL; count < 2 && (entry = name_index_next(names, name, entry));) {
        uint64_t number;

        if (dwarf_tag(&entry->die) == DW_TAG_enumerator &&
            entry_number(&entry->die, DW_AT_const_value, &number)) {
            count += !count || *value != (int64_t)number;
            *value = (int64_t)number;
        }
    }
    return count;
}

static bool dwarf_find_constant(struct type_source *source, const char *name, int64_t *value,
                                struct suggestion *near)
{
    struct dwarf_view *view = (struct dwarf_view *)source;
    const size_t count = count_values(view, name, value) ?: count_values(&view->program->whole, name, value);

    if (!count)
        offer_names(view->program, NULL, near);
    return count == 1;
}

struct dwarf_name *dwarf_next_variable(struct dwarf_view *view, const char *name, struct dwarf_name *previous)
{
    const struct name_index *names = names_of(view);

    while ((previous = name_index_next(names, name, previous)) &&
           dwarf_tag(&previous->die) != DW_TAG_variable)
        continue;
    return previous;
}

static struct dwarf_view new_view(struct dwarf_program *program)
{
    return (struct dwarf_view){
        .source = {.find_type = dwarf_find_type,
                   .find_constant = dwarf_find_constant,
                   .find_member = dwarf_find_member},
        .program = program,
    };
}

struct dwarf_program *dwarf_program_open(struct locator *locator, const struct module *module,
                                         const struct object *object)
{
    AUTO(dwarf_program) struct dwarf_program *program = calloc(1, sizeof(*program));

    if (!program || !locator_open_dwarf(locator, module, object, &program->file, &program->units) ||
        !dwarf_file_begin_libdw(&program->file))
        return NULL;
    program->whole = new_view(program);
    return TAKE(program);
}

static void view_deinit(struct dwarf_view *view)
{
    map_deinit(&view->names.chains);
    arena_deinit(&view->names.arena);
    free(view->functions.items);
}

void dwarf_program_free(struct dwarf_program *program)
{
    if (!program)
        return;
    MAP_FOR_EACH (slot, &program->views)
        view_deinit(slot->value);
    view_deinit(&program->whole);
    map_deinit(&program->views);
    map_deinit(&program->types);
    free(program->records.items);
    free(program->units.items);
    arena_deinit(&program->arena);
    dwarf_file_deinit(&program->file);
    free(program);
}

static struct dwarf_view *unit_view(struct dwarf_program *program, uint64_t unit_offset)
{
    struct dwarf_view fresh = new_view(program), *view = map_get(&program->views, unit_offset);
    struct die root;

    if (view)
        return view;
    if (!dwarf_offdie(program->file.own.dwarf, unit_offset, &fresh.unit) ||
        !(view = arena_copy(&program->arena, &fresh, sizeof(fresh))) ||
        !map_put(&program->views, unit_offset, view))
        return &program->whole;
    if (!die_at(&program->file.own.entries, unit_offset, &root) ||
        !dwarf_index_functions(&program->file, &root, &view->functions))
        view->functions.count = 0;
    return view;
}

struct dwarf_view *dwarf_program_view(struct dwarf_program *program, uint64_t elf_address)
{
    const struct code_span *span = spans_find(&program->units, elf_address, SPAN_FIRST);

    return span ? unit_view(program, span->owner) : &program->whole;
}

bool dwarf_view_function(const struct dwarf_view *view, uint64_t elf_address, Dwarf_Die *function)
{
    const struct code_span *span = spans_find(&view->functions, elf_address, SPAN_LAST);

    return span && dwarf_offdie(view->program->file.own.dwarf, span->owner, function);
}
