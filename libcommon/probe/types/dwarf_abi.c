/* Works out from a DWARF type how the calling convention passes it. */
#include "probe/types/dwarf_program.h"

struct classifier {
    struct dwarf_program *program;
    struct abi_class abi;
    size_t visits;
};

static void add_type_of(struct classifier *classifier, Dwarf_Die *die, uint64_t offset, size_t depth);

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
static void add_method(struct classifier *classifier, Dwarf_Die *record, Dwarf_Die *method)
{
    const char *class_name = dwarf_file_string(&classifier->program->file, record, DW_AT_name) ?: "";
    const char *name = dwarf_file_string(&classifier->program->file, method, DW_AT_name) ?: "";
    const size_t length = strcspn(class_name, "<");
    size_t parameters = 0;
    bool copies = false;

    classifier->abi.is_indirect |= entry_number_or(method, DW_AT_virtuality, 0) != 0;
    if (entry_flag(method, DW_AT_artificial) ||
        entry_number_or(method, DW_AT_defaulted, DW_DEFAULTED_no) == DW_DEFAULTED_in_class)
        return;
    classifier->abi.is_indirect |= name[0] == '~';
    if (strlen(name) != length || strncmp(name, class_name, length) != 0)
        return;
    ENTRY_FOR_EACH_CHILD (parameter, method) {
        if (dwarf_tag(&parameter) == DW_TAG_formal_parameter && !entry_flag(&parameter, DW_AT_artificial) &&
            !parameters++)
            copies = is_reference_to(classifier->program, &parameter, class_name);
    }
    /* What these two mean depends on other constructors, and on default arguments. */
    if (copies && (parameters > 1 || entry_flag(method, DW_AT_deleted)))
        classifier->abi.is_unknown = true;
    else
        classifier->abi.is_indirect |= copies;
}

static void add_record(struct classifier *classifier, Dwarf_Die *record, uint64_t offset, size_t depth)
{
    const uint64_t convention = entry_number_or(record, DW_AT_calling_convention, 0);
    struct abi_class *abi = &classifier->abi;

    abi->is_indirect |= convention == DW_CC_pass_by_reference;
    ENTRY_FOR_EACH_CHILD (child, record) {
        uint64_t bits, bit_size;

        if (classifier->visits++ >= ENTRY_MAX_VISITS) {
            abi->is_unknown = true;
            return;
        }
        if (dwarf_tag(&child) == DW_TAG_subprogram && !convention)
            add_method(classifier, record, &child);
        if (!entry_is_part(&child))
            continue;
        if (entry_number_or(&child, DW_AT_virtuality, 0))
            abi->is_indirect = true;
        else if (!entry_bit_offset(&child, &bits))
            abi->is_unknown = true;
        else if (entry_number(&child, DW_AT_bit_size, &bit_size))
            abi_add_bits(abi, offset * 8 + bits, bit_size);
        else
            add_type_of(classifier, &child, offset + bits / 8, depth + 1);
    }
}

static void add_array(struct classifier *classifier, Dwarf_Die *array, uint64_t offset, size_t depth)
{
    const struct type *whole = dwarf_type(classifier->program, *array);
    const struct type *element = dwarf_type_of(classifier->program, array);

    if (!whole || !element || !element->size || entry_flag(array, DW_AT_GNU_vector)) {
        classifier->abi.is_unknown = true;
        return;
    }
    for (uint64_t at = 0; at < MIN(whole->size, CALLING_MAX_IN_REGISTERS); at += element->size)
        add_type_of(classifier, array, offset + at, depth + 1);
}

static void add_number(struct classifier *classifier, Dwarf_Die *type, uint64_t offset)
{
    const uint64_t encoding = entry_number_or(type, DW_AT_encoding, 0);
    const uint64_t size = entry_number_or(type, DW_AT_byte_size, 0);
    const char *name = dwarf_file_string(&classifier->program->file, type, DW_AT_name) ?: "";
    struct abi_class *abi = &classifier->abi;

    if (encoding == DW_ATE_complex_float && size <= CALLING_MAX_IN_REGISTERS) {
        abi_add_scalar(abi, SCALAR_FLOAT, offset, size / 2);
        abi_add_scalar(abi, SCALAR_FLOAT, offset + size / 2, size / 2);
    } else if (encoding == DW_ATE_float || encoding == DW_ATE_decimal_float) {
        const bool is_extended = size > CALLING_WORD && !strstr(name, "128");

        abi_add_scalar(abi, is_extended ? SCALAR_EXTENDED : SCALAR_FLOAT, offset, size);
    } else {
        abi_add_scalar(abi, SCALAR_INTEGER, offset, size);
    }
}

static void add_type_of(struct classifier *classifier, Dwarf_Die *die, uint64_t offset, size_t depth)
{
    struct abi_class *abi = &classifier->abi;
    Dwarf_Die type;

    if (depth == ENTRY_MAX_DEPTH || classifier->visits++ >= ENTRY_MAX_VISITS ||
        entry_type(die, &type) != ENTRY_TYPE_FOUND) {
        abi->is_unknown = true;
        return;
    }

    const int tag = dwarf_tag(&type);
    if (entry_is_record(&type) && dwarf_complete(classifier->program, &type))
        add_record(classifier, &type, offset, depth);
    else if (tag == DW_TAG_array_type)
        add_array(classifier, &type, offset, depth);
    else if (tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type)
        add_number(classifier, &type, offset);
    else if (tag == DW_TAG_pointer_type || entry_is_reference(&type))
        abi_add_scalar(abi, SCALAR_INTEGER, offset, CALLING_WORD);
    else
        abi->is_unknown = true;

    const uint64_t alignment = entry_number_or(&type, DW_AT_alignment, 1);
    abi->is_unknown |= __builtin_popcountll(alignment) != 1;
    abi->alignment = MAX(abi->alignment, alignment);
}

struct abi_class dwarf_classify(struct dwarf_program *program, Dwarf_Die *die)
{
    const struct type *type = dwarf_type_of(program, die);
    struct classifier classifier = {.program = program, .abi.size = type ? type->size : 0};

    if (type != &void_type)
        add_type_of(&classifier, die, 0, 0);
    /* Nothing else about such an object matters. */
    if (classifier.abi.is_indirect)
        return (struct abi_class){.is_indirect = true};
    return classifier.abi;
}
