#include "dwarf/entry.h"

Dwarf_Die entry_first_child(Dwarf_Die *die)
{
    Dwarf_Die child;

    return dwarf_child(die, &child) ? (Dwarf_Die){0} : child;
}

Dwarf_Die entry_next_sibling(Dwarf_Die *die)
{
    Dwarf_Die next;

    return dwarf_siblingof(die, &next) || (uintptr_t)next.addr <= (uintptr_t)die->addr ? (Dwarf_Die){0}
                                                                                       : next;
}

Dwarf_Die entry_origin(Dwarf_Die die)
{
    Dwarf_Attribute link;
    Dwarf_Die origin;

    for (size_t i = 0;
         i < ENTRY_MAX_DEPTH && dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &link), &origin);
         i++)
        die = origin;
    return die;
}

bool entry_number(Dwarf_Die *die, unsigned attribute, uint64_t *number)
{
    Dwarf_Attribute value;

    return !dwarf_formudata(dwarf_attr_integrate(die, attribute, &value), number);
}

uint64_t entry_number_or(Dwarf_Die *die, unsigned attribute, uint64_t fallback)
{
    uint64_t number;

    return entry_number(die, attribute, &number) ? number : fallback;
}

bool entry_flag(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute value;
    bool flag;

    return !dwarf_formflag(dwarf_attr_integrate(die, attribute, &value), &flag) && flag;
}

static bool is_alias(Dwarf_Die *die)
{
    const int tag = dwarf_tag(die);

    return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
           tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type;
}

enum entry_type entry_type(Dwarf_Die *die, Dwarf_Die *type)
{
    Dwarf_Attribute link;

    *type = *die;
    for (size_t i = 0; i < ENTRY_MAX_DEPTH; i++) {
        if (!dwarf_attr_integrate(type, DW_AT_type, &link))
            return ENTRY_TYPE_VOID;
        /* A DIE with DW_AT_signature is only a stub for a type in a type unit. */
        if (!dwarf_formref_die(&link, type) ||
            (dwarf_attr(type, DW_AT_signature, &link) && !dwarf_formref_die(&link, type)))
            break;
        if (!is_alias(type))
            return ENTRY_TYPE_FOUND;
    }
    return ENTRY_TYPE_LOST;
}

bool entry_is_record(Dwarf_Die *die)
{
    const int tag = dwarf_tag(die);

    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

bool entry_is_reference(Dwarf_Die *die)
{
    return dwarf_tag(die) == DW_TAG_reference_type || dwarf_tag(die) == DW_TAG_rvalue_reference_type;
}

bool entry_is_part(Dwarf_Die *die)
{
    return dwarf_tag(die) == DW_TAG_inheritance ||
           (dwarf_tag(die) == DW_TAG_member && !dwarf_hasattr(die, DW_AT_declaration));
}

/* A union's members have no such attribute, and DWARF 2 has an expression in place of a number. */
static bool byte_offset(Dwarf_Die *part, uint64_t *offset)
{
    Dwarf_Attribute value;
    Dwarf_Op *operations;
    size_t count;

    *offset = 0;
    if (!dwarf_attr(part, DW_AT_data_member_location, &value) || !dwarf_formudata(&value, offset))
        return true;
    if (dwarf_getlocation(&value, &operations, &count) || count != 1)
        return false;
    *offset = operations->number;
    return operations->atom == DW_OP_plus_uconst;
}

bool entry_bit_offset(Dwarf_Die *part, uint64_t *bit_offset)
{
    uint64_t bytes, from_top, unit_size;
    Dwarf_Die type;

    if (entry_number(part, DW_AT_data_bit_offset, bit_offset))
        return true;
    if (!byte_offset(part, &bytes))
        return false;
    *bit_offset = bytes * 8;
    if (!entry_number(part, DW_AT_bit_offset, &from_top))
        return true;

    /* The older form counts down from the most significant bit of a storage unit. */
    if (!entry_number(part, DW_AT_byte_size, &unit_size) &&
        (entry_type(part, &type) != ENTRY_TYPE_FOUND || !entry_number(&type, DW_AT_byte_size, &unit_size)))
        return false;
    *bit_offset += unit_size * 8 - from_top - entry_number_or(part, DW_AT_bit_size, 0);
    return true;
}

uint64_t entry_length(Dwarf_Die *subrange)
{
    return entry_number_or(subrange, DW_AT_count,
                           entry_number_or(subrange, DW_AT_upper_bound, UINT64_MAX) + 1);
}

/* Older versions of dwarf.h lack these. */
enum {
    LANGUAGE_CODE_CXX17 = 0x2a,
    LANGUAGE_CODE_CXX20 = 0x2b,
    LANGUAGE_CODE_C17 = 0x2c,
};

enum entry_language language_of_code(uint64_t code)
{
    switch (code) {
    case DW_LANG_C:
    case DW_LANG_C89:
    case DW_LANG_C99:
    case DW_LANG_C11:
    case LANGUAGE_CODE_C17:
        return LANGUAGE_C;
    case DW_LANG_C_plus_plus:
    case DW_LANG_C_plus_plus_03:
    case DW_LANG_C_plus_plus_11:
    case DW_LANG_C_plus_plus_14:
    case LANGUAGE_CODE_CXX17:
    case LANGUAGE_CODE_CXX20:
        return LANGUAGE_CXX;
    default:
        return LANGUAGE_OTHER;
    }
}

enum entry_language entry_language(Dwarf_Die *die)
{
    Dwarf_Die unit;

    return language_of_code(dwarf_diecu(die, &unit, NULL, NULL) ? entry_number_or(&unit, DW_AT_language, 0)
                                                                : 0);
}
