/* Converts DWARF's types one at a time, as they are met. A record's members wait until one is asked for. */
#include "probe/types/dwarf_program.h"

static const struct type missing_type = {.kind = TYPE_OTHER,
                                         .name = "(a type that is missing from the DWARF)"};

static const struct type *convert(struct dwarf_program *program, Dwarf_Die die, size_t depth);

static const struct type *convert_type_of(struct dwarf_program *program, Dwarf_Die *die, size_t depth)
{
    Dwarf_Die type;
    const enum entry_type found = entry_type(die, &type);

    if (found == ENTRY_TYPE_VOID)
        return &void_type;
    return found == ENTRY_TYPE_FOUND && depth < ENTRY_MAX_DEPTH ? convert(program, type, depth + 1)
                                                                : &missing_type;
}

static const struct type *named(struct dwarf_program *program, Dwarf_Die *die, enum type_tag tag,
                                struct type type)
{
    return type_named(type, tag, dwarf_file_string(&program->file, die, DW_AT_name) ?: "", &program->arena);
}

static const struct type *convert_scalar(struct dwarf_program *program, Dwarf_Die *die)
{
    const bool is_enum = dwarf_tag(die) == DW_TAG_enumeration_type;
    struct type type = {.kind = TYPE_OTHER, .size = entry_number_or(die, DW_AT_byte_size, 0)};
    Dwarf_Die underlying;

    if (!is_enum || entry_type(die, &underlying) != ENTRY_TYPE_FOUND)
        underlying = *die;

    const uint64_t encoding = entry_number_or(&underlying, DW_AT_encoding, is_enum ? DW_ATE_signed : 0);
    const bool fits = is_integer_size(type.size);

    type.is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    if (fits && encoding == DW_ATE_boolean)
        type.kind = TYPE_BOOL;
    else if (fits && (type.is_signed || encoding == DW_ATE_unsigned || encoding == DW_ATE_unsigned_char ||
                      encoding == DW_ATE_UTF))
        type.kind = TYPE_INTEGER;
    if (type.kind == TYPE_INTEGER && !is_enum)
        return type_integer(type.size, type.is_signed);
    return named(program, die, is_enum ? TAG_ENUM : TAG_TYPEDEF, type);
}

static const struct type *convert_record(struct dwarf_program *program, Dwarf_Die die)
{
    const struct type type = {
        .kind = TYPE_RECORD,
        .size = dwarf_complete(program, &die) ? entry_number_or(&die, DW_AT_byte_size, 0) : 0,
        .source = &program->whole.source,
        .source_id = program->records.count,
    };

    if (!VECTOR_PUSH(&program->records, die))
        return NULL;
    return named(program, &die, dwarf_tag(&die) == DW_TAG_union_type ? TAG_UNION : TAG_STRUCT, type);
}

/* One entry has all the dimensions, outermost first. */
static const struct type *convert_array(struct dwarf_program *program, Dwarf_Die *die, size_t depth)
{
    const struct type *type = convert_type_of(program, die, depth);
    uint64_t lengths[ENTRY_MAX_DEPTH], size;
    size_t count = 0;

    ENTRY_FOR_EACH_CHILD (child, die) {
        if (count == ARRAY_SIZE(lengths))
            return &missing_type;
        lengths[count++] = entry_length(&child);
    }
    if (!count)
        lengths[count++] = 0;
    while (type && count--) {
        if (__builtin_mul_overflow(type->size, lengths[count], &size))
            return &missing_type;
        type = type_array_of(type, lengths[count], &program->arena);
    }
    return type;
}

static const struct type *convert_uncached(struct dwarf_program *program, Dwarf_Die *die, size_t depth)
{
    static const struct type function_type = {.kind = TYPE_OTHER, .name = "function"};

    /* A reference is a pointer in all but spelling. */
    if (dwarf_tag(die) == DW_TAG_pointer_type || entry_is_reference(die))
        return type_pointer_to(convert_type_of(program, die, depth), &program->arena);
    if (dwarf_tag(die) == DW_TAG_array_type)
        return convert_array(program, die, depth);
    if (dwarf_tag(die) == DW_TAG_subroutine_type)
        return &function_type;
    return entry_is_record(die) ? convert_record(program, *die) : convert_scalar(program, die);
}

static const struct type *convert(struct dwarf_program *program, Dwarf_Die die, size_t depth)
{
    const struct type *type = map_get(&program->types, (uintptr_t)die.addr);

    if (type)
        return type;
    type = convert_uncached(program, &die, depth);
    return type && map_put(&program->types, (uintptr_t)die.addr, (void *)type) ? type : NULL;
}

const struct type *dwarf_type(struct dwarf_program *program, Dwarf_Die type)
{
    return convert(program, type, 0);
}

const struct type *dwarf_type_of(struct dwarf_program *program, Dwarf_Die *die)
{
    return convert_type_of(program, die, 0);
}

struct member_search {
    struct dwarf_program *program;
    const char *name;
    struct suggestion *near;
    size_t visits;
    size_t found;
    struct member member;
};

/* Goes through either the record's own members or its base classes. */
static void search_parts(struct member_search *search, Dwarf_Die *record, int tag, uint64_t start,
                         size_t depth)
{
    ENTRY_FOR_EACH_CHILD (part, record) {
        uint64_t offset;
        Dwarf_Die inner;

        if (search->visits++ >= ENTRY_MAX_VISITS || depth == ENTRY_MAX_DEPTH)
            return;
        if (dwarf_tag(&part) != tag || !entry_is_part(&part) || !entry_bit_offset(&part, &offset))
            continue;

        const char *name = dwarf_file_string(&search->program->file, &part, DW_AT_name);
        const size_t found_before = search->found;

        if (name && !strcmp(name, search->name)) {
            const uint64_t bits = entry_number_or(&part, DW_AT_bit_size, 0);

            search->found++;
            search->member = bits > 64 ? (struct member){&missing_type, start + offset, 0}
                                       : (struct member){dwarf_type_of(search->program, &part),
                                                         start + offset, (uint32_t)bits};
        } else if (name) {
            suggestion_offer(search->near, name);
        } else if (entry_type(&part, &inner) == ENTRY_TYPE_FOUND && entry_is_record(&inner) &&
                   dwarf_complete(search->program, &inner)) {
            search_parts(search, &inner, DW_TAG_member, start + offset, depth + 1);
            if (search->found == found_before)
                search_parts(search, &inner, DW_TAG_inheritance, start + offset, depth + 1);
        }
    }
}

/* As in C++, a class's own member hides those of its bases, and a name that two bases have means neither. */
bool dwarf_find_member(struct type_source *source, const struct type *record, const char *name,
                       struct member *member, struct suggestion *near)
{
    struct member_search search = {
        .program = ((struct dwarf_view *)source)->program, .name = name, .near = near};
    Dwarf_Die die = search.program->records.items[record->source_id];

    search_parts(&search, &die, DW_TAG_member, 0, 0);
    if (!search.found)
        search_parts(&search, &die, DW_TAG_inheritance, 0, 0);
    *member = search.member;
    return search.found == 1 && member->type;
}
