/* Works out from a DWARF type how the calling convention passes it. */
#include "probe/types/dwarf_program.h"

struct shaping {
    struct dwarf_program *program;
    struct shape shape;
    size_t visits;
};

static void add_type_of(struct shaping *shaping, Dwarf_Die *die, uint64_t offset, size_t depth);

static bool is_reference_to(struct dwarf_program *program, Dwarf_Die *parameter, const char *class_name)
{
    Dwarf_Die type;

    return entry_type(parameter, &type) == ENTRY_TYPE_FOUND && entry_is_reference(&type) &&
           entry_type(&type, &type) == ENTRY_TYPE_FOUND &&
           !strcmp(dwarf_file_string(&program->file, &type, DW_AT_name) ?: "", class_name);
}

/*
 * An object that takes code to copy or destroy is passed by its address. gcc does not say which those are,
 * so it is told from their methods, as the Itanium C++ ABI has it.
 */
static void add_method(struct shaping *shaping, Dwarf_Die *record, Dwarf_Die *method)
{
    const char *class_name = dwarf_file_string(&shaping->program->file, record, DW_AT_name) ?: "";
    const char *name = dwarf_file_string(&shaping->program->file, method, DW_AT_name) ?: "";
    const size_t length = strcspn(class_name, "<");
    size_t parameters = 0;
    bool copies = false;

    shaping->shape.is_indirect |= entry_number_or(method, DW_AT_virtuality, 0) != 0;
    if (entry_flag(method, DW_AT_artificial) ||
        entry_number_or(method, DW_AT_defaulted, DW_DEFAULTED_no) == DW_DEFAULTED_in_class)
        return;
    shaping->shape.is_indirect |= name[0] == '~';
    if (strlen(name) != length || strncmp(name, class_name, length) != 0)
        return;
    ENTRY_FOR_EACH_CHILD (parameter, method) {
        if (dwarf_tag(&parameter) == DW_TAG_formal_parameter && !entry_flag(&parameter, DW_AT_artificial) &&
            !parameters++)
            copies = is_reference_to(shaping->program, &parameter, class_name);
    }
    /* What these two mean depends on other constructors, and on default arguments. */
    if (copies && (parameters > 1 || entry_flag(method, DW_AT_deleted)))
        shaping->shape.is_unknown = true;
    else
        shaping->shape.is_indirect |= copies;
}

static void add_record(struct shaping *shaping, Dwarf_Die *record, uint64_t offset, size_t depth)
{
    const uint64_t convention = entry_number_or(record, DW_AT_calling_convention, 0);
    struct shape *shape = &shaping->shape;

    shape->is_indirect |= convention == DW_CC_pass_by_reference;
    ENTRY_FOR_EACH_CHILD (child, record) {
        uint64_t bits, bit_size;

        if (shaping->visits++ >= ENTRY_MAX_VISITS) {
            shape->is_unknown = true;
            return;
        }
        if (dwarf_tag(&child) == DW_TAG_subprogram && !convention)
            add_method(shaping, record, &child);
        if (!entry_is_part(&child))
            continue;
        if (entry_number_or(&child, DW_AT_virtuality, 0))
            shape->is_indirect = true;
        else if (!entry_bit_offset(&child, &bits))
            shape->is_unknown = true;
        else if (entry_number(&child, DW_AT_bit_size, &bit_size))
            shape_add_bits(shape, offset * 8 + bits, bit_size);
        else
            add_type_of(shaping, &child, offset + bits / 8, depth + 1);
    }
}

static void add_array(struct shaping *shaping, Dwarf_Die *array, uint64_t offset, size_t depth)
{
    const struct type *whole = dwarf_type(shaping->program, *array);
    const struct type *element = dwarf_type_of(shaping->program, array);

    if (!whole || !element || !element->size || entry_flag(array, DW_AT_GNU_vector)) {
        shaping->shape.is_unknown = true;
        return;
    }
    for (uint64_t at = 0; at < MIN(whole->size, CALLING_MAX_IN_REGISTERS); at += element->size)
        add_type_of(shaping, array, offset + at, depth + 1);
}

static void add_number(struct shaping *shaping, Dwarf_Die *type, uint64_t offset)
{
    const uint64_t encoding = entry_number_or(type, DW_AT_encoding, 0);
    const uint64_t size = entry_number_or(type, DW_AT_byte_size, 0);
    const char *name = dwarf_file_string(&shaping->program->file, type, DW_AT_name) ?: "";
    struct shape *shape = &shaping->shape;

    if (encoding == DW_ATE_complex_float && size <= CALLING_MAX_IN_REGISTERS) {
        shape_add_scalar(shape, SCALAR_FLOAT, offset, size / 2);
        shape_add_scalar(shape, SCALAR_FLOAT, offset + size / 2, size / 2);
    } else if (encoding == DW_ATE_float || encoding == DW_ATE_decimal_float) {
        const bool is_extended = size > CALLING_WORD && !strstr(name, "128");

        shape_add_scalar(shape, is_extended ? SCALAR_EXTENDED : SCALAR_FLOAT, offset, size);
    } else {
        shape_add_scalar(shape, SCALAR_INTEGER, offset, size);
    }
}

static void add_type_of(struct shaping *shaping, Dwarf_Die *die, uint64_t offset, size_t depth)
{
    struct shape *shape = &shaping->shape;
    Dwarf_Die type;

    if (depth == ENTRY_MAX_DEPTH || shaping->visits++ >= ENTRY_MAX_VISITS ||
        entry_type(die, &type) != ENTRY_TYPE_FOUND) {
        shape->is_unknown = true;
        return;
    }

    const int tag = dwarf_tag(&type);
    if (entry_is_record(&type) && dwarf_complete(shaping->program, &type))
        add_record(shaping, &type, offset, depth);
    else if (tag == DW_TAG_array_type)
        add_array(shaping, &type, offset, depth);
    else if (tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type)
        add_number(shaping, &type, offset);
    else if (tag == DW_TAG_pointer_type || entry_is_reference(&type))
        shape_add_scalar(shape, SCALAR_INTEGER, offset, CALLING_WORD);
    else
        shape->is_unknown = true;

    const uint64_t alignment = entry_number_or(&type, DW_AT_alignment, 1);
    shape->is_unknown |= __builtin_popcountll(alignment) != 1;
    shape->alignment = MAX(shape->alignment, alignment);
}

struct shape dwarf_shape_of(struct dwarf_program *program, Dwarf_Die *die)
{
    const struct type *type = dwarf_type_of(program, die);
    struct shaping shaping = {.program = program, .shape.size = type ? type->size : 0};

    if (type != &void_type)
        add_type_of(&shaping, die, 0, 0);
    /* Nothing else about such an object matters. */
    if (shaping.shape.is_indirect)
        return (struct shape){.is_indirect = true};
    return shaping.shape;
}
