#include "probe/compile/dwarf_location.h"

#include "dwarf/lines.h"
#include "probe/types/calling.h"
#include "unwind/cfi.h"

static const char optimized_out[] = "the compiler has optimized it out at this place";
static const char too_complex[] = "the compiler keeps only a formula for it here, which cannot be followed";

static struct place in_register(uint64_t number, uint64_t offset)
{
    if (number >= REGISTER_COUNT)
        return place_nowhere("it is in a floating-point register, which BPF cannot read");

    struct place place = place_of_input(INPUT_REGISTER + (uint32_t)number);
    place.constant = (int64_t)offset;
    return place;
}

static struct place plus(struct place place, uint64_t offset)
{
    place.constant = (int64_t)((uint64_t)place.constant + offset);
    return place;
}

static struct place constant(uint64_t number)
{
    return (struct place){.kind = PLACE_VALUE, .constant = (int64_t)number};
}

static struct place frame_address_at(const struct object *program, const struct object *debug_file,
                                     uint64_t elf_address)
{
    SCOPED(arena) struct arena arena = {0};
    SCOPED(cfi) struct cfi eh_frame = cfi_from_eh_frame(program), debug_frame = {0};
    const struct rule *rule = cfi_rule(&eh_frame, elf_address, &arena);

    if (!rule) {
        debug_frame = cfi_from_debug_frame(debug_file);
        rule = cfi_rule(&debug_frame, elf_address, &arena);
    }
    if (!rule || rule->cfa.base >= REGISTER_COUNT || rule->cfa.load)
        return place_nowhere("it is on the stack, and the unwind tables do not say where the frame is");
    return in_register(rule->cfa.base, (uint64_t)rule->cfa.offset);
}

/* A function in several parts starts with the first that it lists. */
static uint64_t entry_of(Dwarf_Die *function)
{
    Dwarf_Addr base, start, end;

    return !dwarf_entrypc(function, &start) || dwarf_ranges(function, 0, &base, &start, &end) > 0 ? start : 0;
}

/* Returns the end of the part that holds `entry`. */
static uint64_t end_of_part(Dwarf_Die *function, uint64_t entry)
{
    Dwarf_Addr base, start, end;
    ptrdiff_t next = 0;

    for (size_t i = 0; i < ENTRY_MAX_VISITS && (next = dwarf_ranges(function, next, &base, &start, &end)) > 0;
         i++)
        if (start <= entry && entry < end)
            return end;
    return entry;
}

struct pc_info pc_info_at(const struct object *program, const struct dwarf_file *file, Dwarf_Die function,
                          uint64_t elf_address)
{
    const uint64_t entry = entry_of(&function);
    struct pc_info pc = {
        .function = function,
        .elf_address = elf_address,
        .is_entry = elf_address == entry,
        .is_in_prologue = true,
        .frame_address = calling_frame_address(),
    };

    if (pc.is_entry)
        return pc;
    pc.frame_address = frame_address_at(program, file->object, elf_address);

    const uint64_t body = line_table_body_start(file, &function, entry, end_of_part(&function, entry));

    /* Where the body starts at once, a frame may yet be made on some paths only. */
    const struct place in_body = frame_address_at(program, file->object, body);
    pc.has_frame_pointer = in_body.terms[0].input == INPUT_REGISTER + REGISTER_FP;
    pc.is_in_prologue = entry <= elf_address && elf_address < body;
    pc.is_in_epilogue = !pc.is_in_prologue &&
                        pc.frame_address.terms[0].input == INPUT_REGISTER + REGISTER_SP &&
                        (pc.has_frame_pointer || pc.frame_address.constant < in_body.constant);
    pc.frame_is_complete = !pc.is_in_prologue && body != entry && in_body.kind == PLACE_VALUE &&
                           place_equals(&in_body, &pc.frame_address);
    return pc;
}

struct expression_at {
    enum location_form form;
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;
};

/*
 * gcc lets statements take effect before any instruction has run: after `n++`, n may be "rdi + 1" from the
 * very entry. What was passed is then in an empty range before that one.
 */
static struct expression_at expression_at(const struct pc_info *pc, Dwarf_Die *die, unsigned attribute)
{
    struct expression_at found = {.form = LOCATION_EXACT};
    Dwarf_Addr base, start, end;
    ptrdiff_t next = 0;

    if (!dwarf_attr(die, attribute, &found.attribute))
        return (struct expression_at){0};
    for (size_t i = 0; i < ENTRY_MAX_VISITS; i++) {
        next =
            dwarf_getlocations(&found.attribute, next, &base, &start, &end, &found.operations, &found.count);
        if (next <= 0)
            break;
        if (end == UINT64_MAX)
            found.form = LOCATION_SINGLE;
        if ((start <= pc->elf_address && pc->elf_address < end) || (pc->is_entry && start == pc->elf_address))
            return found;
    }
    return (struct expression_at){0};
}

static bool is_register(const Dwarf_Op *operation, uint64_t *number)
{
    *number = operation->atom == DW_OP_regx ? operation->number : (uint64_t)operation->atom - DW_OP_reg0;
    return operation->atom == DW_OP_regx || (operation->atom >= DW_OP_reg0 && operation->atom <= DW_OP_reg31);
}

static bool is_constant(const Dwarf_Op *operation, uint64_t *number)
{
    const bool is_literal = operation->atom >= DW_OP_lit0 && operation->atom <= DW_OP_lit31;

    *number = is_literal ? (uint64_t)operation->atom - DW_OP_lit0 : operation->number;
    return is_literal || (operation->atom >= DW_OP_const1u && operation->atom <= DW_OP_consts);
}

static bool is_based(const Dwarf_Op *operation)
{
    return operation->atom >= DW_OP_breg0 && operation->atom <= DW_OP_breg31;
}

static struct place frame_base(const struct pc_info *pc, bool *needs_frame)
{
    Dwarf_Die function = pc->function;
    const struct expression_at base = expression_at(pc, &function, DW_AT_frame_base);
    uint64_t number;

    if (base.count != 1)
        return place_nowhere(too_complex);
    if (base.operations->atom == DW_OP_call_frame_cfa)
        return pc->frame_address;
    *needs_frame = base.form == LOCATION_SINGLE && !pc->frame_is_complete;
    if (is_based(base.operations))
        return in_register((uint64_t)base.operations->atom - DW_OP_breg0, base.operations->number);
    return is_register(base.operations, &number) ? in_register(number, 0) : place_nowhere(too_complex);
}

/* The program may be loaded anywhere, but its distance from the probe is fixed. */
static struct place at_address(const struct pc_info *pc, uint64_t elf_address)
{
    return in_register(REGISTER_PC, elf_address - pc->elf_address);
}

static struct place first_value(const struct pc_info *pc, struct expression_at *expression, bool *needs_frame)
{
    const Dwarf_Op *operation = expression->operations;
    Dwarf_Attribute indexed;
    uint64_t number;

    if (is_constant(operation, &number))
        return constant(number);
    if (is_based(operation)) {
        number = (uint64_t)operation->atom - DW_OP_breg0;
        /* Even in a list, clang lets a stack slot run on through the epilogue. */
        *needs_frame = (number == REGISTER_SP || number == REGISTER_FP) &&
                       (expression->form == LOCATION_SINGLE ? !pc->frame_is_complete : pc->is_in_epilogue);
        return in_register(number, operation->number);
    }
    switch (operation->atom) {
    case DW_OP_fbreg:
        return plus(frame_base(pc, needs_frame), operation->number);
    case DW_OP_call_frame_cfa:
        return pc->frame_address;
    case DW_OP_addr:
        return at_address(pc, operation->number);
    case DW_OP_addrx:
        if (dwarf_getlocation_attr(&expression->attribute, operation, &indexed) ||
            dwarf_formaddr(&indexed, &number))
            return place_nowhere(too_complex);
        return at_address(pc, number);
    case DW_OP_entry_value:
    case DW_OP_GNU_entry_value:
        return place_nowhere("its register has been reused by this place; probe the function's entry");
    case DW_OP_GNU_parameter_ref:
    case DW_OP_implicit_pointer:
    case DW_OP_GNU_implicit_pointer:
        return place_nowhere(optimized_out);
    default:
        return place_nowhere(too_complex);
    }
}

/* Follows a value, constants that are added to it, and what the expression says that the sum is. */
static struct place evaluate(const struct pc_info *pc, struct expression_at *expression, bool *needs_frame)
{
    const Dwarf_Op *next = expression->operations + 1, *end = expression->operations + expression->count;
    uint64_t number;

    if (next == end && is_register(expression->operations, &number))
        return in_register(number, 0);

    struct place place = first_value(pc, expression, needs_frame);
    if (place.kind == PLACE_NOWHERE)
        return place;
    for (; next < end; next++) {
        if (next->atom == DW_OP_plus_uconst)
            place = plus(place, next->number);
        else if (next + 1 < end && is_constant(next, &number) &&
                 (next[1].atom == DW_OP_plus || next[1].atom == DW_OP_minus))
            place = plus(place, (++next)->atom == DW_OP_plus ? number : -number);
        else
            break;
    }
    if (next + 1 == end && next->atom == DW_OP_stack_value)
        return place;
    if (next != end && !(next + 2 == end && next[0].atom == DW_OP_deref && next[1].atom == DW_OP_stack_value))
        return place_nowhere(too_complex);
    place.kind = PLACE_MEMORY;
    place.space = SPACE_USER;
    return place;
}

struct location dwarf_locate(const struct pc_info *pc, Dwarf_Die *parameter, uint64_t size)
{
    struct expression_at expression = expression_at(pc, parameter, DW_AT_location);
    struct location location = {.form = expression.form};
    uint64_t number;

    if (entry_number(parameter, DW_AT_const_value, &number))
        return (struct location){.form = LOCATION_EXACT, .place = constant(number)};
    if (expression.count && expression.operations[expression.count - 1].atom == DW_OP_piece &&
        expression.operations[expression.count - 1].number >= size)
        expression.count--;
    if (!expression.count)
        return (struct location){.form = LOCATION_ABSENT, .place = place_nowhere(optimized_out)};
    for (size_t i = 0; i < expression.count; i++) {
        if (expression.operations[i].atom == DW_OP_piece ||
            expression.operations[i].atom == DW_OP_bit_piece) {
            location.place = place_nowhere("it is split into pieces; use argN or ctx->REGISTER for each");
            return location;
        }
    }
    location.place = evaluate(pc, &expression, &location.needs_frame);
    return location;
}
