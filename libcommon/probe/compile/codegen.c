/* Emits instructions, and brings operands into registers. */
#include "probe/compile/codegen.h"

size_t emit_instruction(struct codegen *gen, struct vm_instruction instruction)
{
    const size_t number = gen->code.count;

    if (!VECTOR_PUSH(&gen->code, instruction))
        gen->out_of_memory = true;
    return number;
}

void emit_target(struct codegen *gen, size_t jump)
{
    if (jump < gen->code.count)
        gen->code.items[jump].aux = (uint32_t)gen->code.count;
}

static bool changes_nothing(enum vm_opcode opcode, uint64_t constant)
{
    if (opcode == OP_MULTIPLY || opcode == OP_DIVIDE_SIGNED)
        return constant == 1;
    return constant == 0 && (opcode == OP_ADD || opcode == OP_SHIFT_RIGHT_UNSIGNED);
}

void emit_with_constant(struct codegen *gen, enum vm_opcode opcode, uint8_t reg, uint64_t constant)
{
    const uint8_t spare = reg + 1;

    if (changes_nothing(opcode, constant))
        return;
    EMIT(gen, OP_CONSTANT, .to = spare, .immediate = constant);
    EMIT(gen, (uint8_t)opcode, .to = reg, .a = reg, .b = spare);
}

void emit_place(struct codegen *gen, const struct place *place, uint8_t reg)
{
    const uint8_t spare = reg + 1;
    bool has_term = false;

    for (size_t i = 0; i < ARRAY_SIZE(place->terms); i++) {
        const uint8_t term = has_term ? spare : reg;

        if (!place->terms[i].scale)
            continue;
        EMIT(gen, OP_INPUT, .to = term, .aux = place->terms[i].input);
        emit_with_constant(gen, OP_MULTIPLY, term, place->terms[i].scale);
        if (has_term)
            EMIT(gen, OP_ADD, .to = reg, .a = reg, .b = spare);
        has_term = true;
    }
    if (has_term)
        emit_with_constant(gen, OP_ADD, reg, (uint64_t)place->constant);
    else
        EMIT(gen, OP_CONSTANT, .to = reg, .immediate = (uint64_t)place->constant);
    if (place->kind != PLACE_DATA_LOC)
        return;
    EMIT(gen, OP_LOAD, .to = reg, .a = reg, .b = (uint8_t)place->space, .aux = sizeof(uint16_t));
    EMIT(gen, OP_INPUT, .to = spare, .aux = INPUT_RECORD);
    EMIT(gen, OP_ADD, .to = reg, .a = reg, .b = spare);
}

const char *codegen_type_name(struct codegen *gen, const struct type *type)
{
    SCOPED(text) struct text text = {0};

    type_describe(type, "", &text);
    return arena_string(&gen->arena, text_string(&text)) ?: "this type";
}

bool type_is_scalar(const struct type *type)
{
    return (type->kind == TYPE_BOOL || type->kind == TYPE_INTEGER || type->kind == TYPE_POINTER) &&
           is_integer_size(type->size);
}

/* Fetches a value that the function's entry keeps into the operand's register. */
static struct error *operand_restore(struct codegen *gen, const struct operand *operand,
                                     struct saved_value value)
{
    uint32_t slot = 0;

    while (slot < gen->saved_count &&
           (gen->saved[slot].binding != value.binding || gen->saved[slot].offset != value.offset ||
            gen->saved[slot].size != value.size))
        slot++;
    if (slot == VM_MAX_SAVED)
        return OPERAND_ERROR(gen, operand, "a return probe can use at most %d of the function's arguments",
                             VM_MAX_SAVED);
    if (slot == gen->saved_count)
        gen->saved[gen->saved_count++] = value;
    EMIT(gen, OP_SAVED, .to = operand->reg, .aux = slot);
    return NULL;
}

struct error *operand_address(struct codegen *gen, struct operand *operand, const struct type *target)
{
    if (!operand->in_memory)
        return OPERAND_ERROR(gen, operand, "this is not in memory, so it has no address");
    if (operand->bit_size)
        return OPERAND_ERROR(gen, operand, "a bit-field has no address");
    if (operand->at_entry)
        TRY(operand_restore(gen, operand, (struct saved_value){.binding = operand->at_entry}));
    emit_with_constant(gen, OP_ADD, operand->reg, operand->bit_offset / 8);
    *operand = (struct operand){.node = operand->node,
                                .type = type_pointer_to(target, &gen->arena),
                                .reg = operand->reg,
                                .pointees = operand->space};
    TRY_ALLOC(operand->type);
    return NULL;
}

static void emit_narrow(struct codegen *gen, uint8_t reg, uint64_t bits, bool is_signed)
{
    if (bits < 64)
        EMIT(gen, OP_NARROW, .to = reg, .a = reg, .b = is_signed, .aux = (uint32_t)bits);
}

struct error *operand_load(struct codegen *gen, struct operand *operand)
{
    const struct type *type = operand->type;
    const uint8_t reg = operand->reg;

    if (type->kind == TYPE_ARRAY)
        return operand_address(gen, operand, type->target);
    if (type->kind == TYPE_RECORD)
        return OPERAND_ERROR(gen, operand, "this is a whole %s; name one of its members",
                             codegen_type_name(gen, type));
    if (!type_is_scalar(type))
        return OPERAND_ERROR(gen, operand,
                             "a probe computes with integers and pointers, and this is of type %s",
                             codegen_type_name(gen, type));
    if (!operand->in_memory && !operand->bit_size)
        return NULL;

    const uint64_t bits = operand->bit_size ? operand->bit_size : 8 * type->size;
    const uint64_t shift = operand->in_memory ? operand->bit_offset % 8 : operand->bit_offset;
    const uint32_t size = (uint32_t)(shift + bits + 7) / 8;
    if (shift >= 64 || bits > 64 - shift)
        return OPERAND_ERROR(gen, operand, "this member does not lie within one 64-bit word");
    if (operand->at_entry)
        TRY(operand_restore(gen, operand,
                            (struct saved_value){operand->at_entry, operand->bit_offset / 8, size}));
    else if (operand->in_memory)
        EMIT(gen, OP_LOAD, .to = reg, .a = reg, .b = (uint8_t)operand->space, .aux = size,
             .immediate = operand->bit_offset / 8);
    emit_with_constant(gen, OP_SHIFT_RIGHT_UNSIGNED, reg, shift);
    if (type->is_signed || operand->bit_size)
        emit_narrow(gen, reg, bits, type->is_signed);
    /* C promotes a bit-field by its width, whatever type it was declared with. */
    if (bits < 8 * type->size && bits <= 32)
        type = type_integer(sizeof(int), bits < 32 || type->is_signed);
    *operand =
        (struct operand){.node = operand->node, .type = type, .reg = reg, .pointees = operand->pointees};
    return NULL;
}

void operand_convert(struct codegen *gen, struct operand *operand, const struct type *type)
{
    const struct type *from = operand->type;
    const bool keeps_value = from->is_signed == type->is_signed ? from->size <= type->size
                                                                : type->is_signed && from->size < type->size;

    if (type->kind == TYPE_BOOL)
        emit_with_constant(gen, OP_NOT_EQUAL, operand->reg, 0);
    else if (!keeps_value)
        emit_narrow(gen, operand->reg, 8 * type->size, type->is_signed);
    operand->type = type;
}

struct error *operand_dereference(struct codegen *gen, struct operand *operand)
{
    const struct type *type = operand->type;

    if (type->kind != TYPE_POINTER || type->target->kind == TYPE_VOID)
        return OPERAND_ERROR(
            gen, operand,
            "this is of type %s, which does not say what it points to; cast it to a pointer type",
            codegen_type_name(gen, type));
    operand->type = type->target;
    operand->in_memory = true;
    operand->space = operand->pointees;
    return NULL;
}

struct error *operand_bind(struct codegen *gen, struct operand *operand, const struct binding *binding,
                           const struct type *type)
{
    const struct place *place = &binding->place;

    if (place->kind == PLACE_NOWHERE)
        return OPERAND_ERROR(gen, operand, "cannot use %s: %s", binding->name, place->why);
    operand->type = type;
    operand->pointees = binding->pointees;
    operand->in_memory = place->kind == PLACE_MEMORY;
    operand->space = place->space;
    if (!binding->at_entry)
        emit_place(gen, place, operand->reg);
    else if (operand->in_memory)
        operand->at_entry = binding;
    else
        TRY(operand_restore(gen, operand, (struct saved_value){.binding = binding}));
    if (!operand->in_memory && type_is_scalar(type))
        emit_narrow(gen, operand->reg, 8 * type->size, type->is_signed);
    return NULL;
}
