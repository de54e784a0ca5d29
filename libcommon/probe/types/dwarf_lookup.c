/*
 * Finds a program's types and constants by name. Every unit that includes a header has its own copy of them,
 * so namesakes are the rule, and are harmless as long as they look alike.
 */
#include "base/hash.h"
#include "probe/types/dwarf_program.h"

static struct dwarf_catalog *catalog_of(struct dwarf_view *view)
{
    dwarf_catalog_read(&view->catalog, &view->program->file, view->unit.addr ? &view->unit : NULL);
    return &view->catalog;
}

static uint64_t mix_name(uint64_t hash, const struct dwarf_file *file, Dwarf_Die *die)
{
    const char *name = dwarf_file_string(file, die, DW_AT_name) ?: "";

    return hash_word(hash + hash_bytes(name, strlen(name)));
}

/* Sums up a type's layout. What it points to does not count, since that may be only declared. */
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
    const struct dwarf_catalog *catalog = catalog_of(&program->whole);
    struct choice choice = {0};
    uint64_t scope = 0;

    for (struct dwarf_name *entry = NULL; (entry = dwarf_catalog_next(catalog, name, entry));)
        if (entry->die.addr == record->addr)
            scope = entry->scope;
    for (struct dwarf_name *entry = NULL; (entry = dwarf_catalog_next(catalog, name, entry));)
        if (entry->scope == scope && entry_is_record(&entry->die))
            consider(&choice, &program->file, entry->die);
    if (!choice.is_defined || choice.is_ambiguous)
        return false;
    *record = choice.die;
    return true;
}

static bool has_tag(Dwarf_Die *die, enum type_tag tag)
{
    switch (dwarf_tag(die)) {
    case DW_TAG_typedef:
        return tag == TAG_TYPEDEF;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
        return tag == TAG_STRUCT;
    case DW_TAG_union_type:
        return tag == TAG_UNION;
    case DW_TAG_enumeration_type:
        return tag == TAG_ENUM;
    default:
        return false;
    }
}

/* Only C needs a keyword before a struct's name. The units that dwz makes do not say what they are in. */
static bool answers_to(Dwarf_Die *die, enum type_tag tag)
{
    return has_tag(die, tag) ||
           (tag == TAG_TYPEDEF && dwarf_tag(die) != DW_TAG_enumerator && entry_language(die) != LANGUAGE_C);
}

static struct choice choose_type(struct dwarf_view *view, enum type_tag tag, const char *name)
{
    const struct dwarf_catalog *catalog = catalog_of(view);
    struct choice choice = {0};

    for (struct dwarf_name *entry = NULL; (entry = dwarf_catalog_next(catalog, name, entry));)
        if (answers_to(&entry->die, tag))
            consider(&choice, &view->program->file, entry->die);
    return choice;
}

/* Offers the types with `tag`, or the constants if that is NULL. */
static void offer_names(struct dwarf_program *program, const enum type_tag *tag, struct suggestion *near)
{
    MAP_FOR_EACH (slot, &program->whole.catalog.chains) {
        for (struct dwarf_name *entry = slot->value; near && entry; entry = entry->next) {
            if (tag ? answers_to(&entry->die, *tag) : dwarf_tag(&entry->die) == DW_TAG_enumerator) {
                suggestion_offer(near, entry->name);
                break;
            }
        }
    }
}

const struct type *dwarf_find_type(struct type_source *source, enum type_tag tag, const char *name,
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
    const struct dwarf_catalog *catalog = catalog_of(view);
    size_t count = 0;

    for (struct dwarf_name *entry = NULL; count < 2 && (entry = dwarf_catalog_next(catalog, name, entry));) {
        uint64_t number;

        if (dwarf_tag(&entry->die) == DW_TAG_enumerator &&
            entry_number(&entry->die, DW_AT_const_value, &number)) {
            count += !count || *value != (int64_t)number;
            *value = (int64_t)number;
        }
    }
    return count;
}

bool dwarf_find_constant(struct type_source *source, const char *name, int64_t *value,
                         struct suggestion *near)
{
    struct dwarf_view *view = (struct dwarf_view *)source;
    const size_t count = count_values(view, name, value) ?: count_values(&view->program->whole, name, value);

    if (!count)
        offer_names(view->program, NULL, near);
    return count == 1;
}
