/* Compiles a probe's expressions by C's rules for promotion, conversion and pointers. Overflow wraps. */
#include "probe/compile/codegen.h"

enum {
    SPARE_REGISTERS = 2 /* that any step may use above its operands */
};

static bool is_pointer(const struct operand *operand)
{
    return operand->type->kind == TYPE_POINTER;
}

static const struct type *int_type(void)
{
    return type_integer(sizeof(int), true);
}

static const struct type *promoted(const struct type *type)
{
    return type->size < sizeof(int) ? int_type() : type_integer(type->size, type->is_signed);
}

static const struct type *common_type(const struct operand *left, const struct operand *right)
{
    const struct type *a = promoted(left->type), *b = promoted(right->type);

    if (a->size != b->size)
        return a->size > b->size ? a : b;
    return a->is_signed ? b : a;
}

/* An address that is computed from a user-space value must never read kernel memory. */
static enum vm_space common_space(const struct operand *left, const struct operand *right)
{
    return left->pointees == SPACE_USER ? SPACE_USER : right->pointees;
}

/* The register holds the result of 64-bit arithmetic, which is now cut to `type`. */
static void wrap(struct codegen *gen, struct operand *operand, const struct type *type)
{
    operand->type = type_integer(sizeof(uint64_t), false);
    operand_convert(gen, operand, type);
}

static struct error *refuse_pointer(const struct codegen *gen, const struct node *node)
{
    return SYNTAX_ERROR(gen->probe, node->focus, "this operator cannot take a pointer here; cast it to u64");
}

static struct error *compile_unary(struct codegen *gen, struct operand *result)
{
    const struct node *node = result->node;

    TRY(compile_scalar(gen, node->operands[0], result->reg, result));
    if (node->unary == '!') {
        emit_with_constant(gen, OP_EQUAL, result->reg, 0);
        result->type = int_type();
        return NULL;
    }
    if (is_pointer(result))
        return refuse_pointer(gen, node);
    if (node->unary != '+')
        emit_with_constant(gen, node->unary == '-' ? OP_MULTIPLY : OP_XOR, result->reg, UINT64_MAX);
    wrap(gen, result, promoted(result->type));
    return NULL;
}

static struct error *find_stride(struct codegen *gen, const struct operand *pointer, uint64_t *stride)
{
    const struct type *target = pointer->type->target;

    *stride = target->kind == TYPE_VOID ? 1 : target->size;
    if (!*stride)
        return OPERAND_ERROR(gen, pointer, "the size of %s is not known", codegen_type_name(gen, target));
    return NULL;
}

/* Adds or subtracts, where one side is a pointer and the other counts its elements. */
static struct error *move_pointer(struct codegen *gen, enum vm_opcode opcode, struct operand *left,
                                  const struct operand *right)
{
    const struct operand *pointer = is_pointer(left) ? left : right;
    const uint8_t index = pointer == left ? right->reg : left->reg, spare = right->reg + 1;
    uint64_t stride;

    TRY(find_stride(gen, pointer, &stride));
    EMIT(gen, OP_CONSTANT, .to = spare, .immediate = stride);
    EMIT(gen, OP_MULTIPLY, .to = index, .a = index, .b = spare);
    EMIT(gen, (uint8_t)opcode, .to = left->reg, .a = left->reg, .b = right->reg);
    left->type = pointer->type;
    left->pointees = pointer->pointees;
    return NULL;
}

static struct error *pointer_arithmetic(struct codegen *gen, const struct node *node, struct operand *left,
                                        const struct operand *right)
{
    const enum vm_opcode opcode = node->binary->if_unsigned;
    uint64_t stride, right_stride;

    if ((opcode == OP_ADD && is_pointer(left) != is_pointer(right)) ||
        (opcode == OP_SUBTRACT && !is_pointer(right)))
        return move_pointer(gen, opcode, left, right);
    if (opcode != OP_SUBTRACT || !is_pointer(left))
        return refuse_pointer(gen, node);
    TRY(find_stride(gen, left, &stride));
    TRY(find_stride(gen, right, &right_stride));
    if (stride != right_stride)
        return SYNTAX_ERROR(gen->probe, node->focus, "these point to different types; cast them to u64");
    EMIT(gen, OP_SUBTRACT, .to = left->reg, .a = left->reg, .b = right->reg);
    emit_with_constant(gen, OP_DIVIDE_SIGNED, left->reg, stride);
    left->type = type_integer(sizeof(int64_t), true);
    return NULL;
}

static struct error *compile_logical(struct codegen *gen, const struct node *node, struct operand *result)
{
    const size_t skip = EMIT(gen, (uint8_t)node->binary->if_unsigned, .a = result->reg);

    TRY(compile_scalar(gen, node->operands[1], result->reg, result));
    emit_target(gen, skip);
    emit_with_constant(gen, OP_NOT_EQUAL, result->reg, 0);
    result->type = int_type();
    return NULL;
}

static struct error *compile_binary(struct codegen *gen, struct operand *result)
{
    const struct node *node = result->node;
    const struct binary_operator *binary = node->binary;
    struct operand right;

    TRY(compile_scalar(gen, node->operands[0], result->reg, result));
    if (binary->class == OPERATOR_LOGICAL)
        return compile_logical(gen, node, result);
    TRY(compile_scalar(gen, node->operands[1], result->reg + 1U, &right));
    if (binary->class != OPERATOR_COMPARISON && (is_pointer(result) || is_pointer(&right)))
        return pointer_arithmetic(gen, node, result, &right);

    const bool is_shift = binary->class == OPERATOR_SHIFT;
    const struct type *type = is_shift ? promoted(result->type) : common_type(result, &right);
    operand_convert(gen, result, type);
    if (!is_shift)
        operand_convert(gen, &right, type);
    EMIT(gen, (uint8_t)(type->is_signed ? binary->if_signed : binary->if_unsigned), .to = result->reg,
         .a = binary->swaps ? right.reg : result->reg, .b = binary->swaps ? result->reg : right.reg);
    result->pointees = common_space(result, &right);
    if (binary->class == OPERATOR_COMPARISON)
        result->type = int_type();
    else
        wrap(gen, result, type);
    return NULL;
}

static struct error *compile_conditional(struct codegen *gen, struct operand *result)
{
    const struct node *node = result->node;
    struct operand other;

    TRY(compile_scalar(gen, node->operands[0], result->reg, result));

    const size_t to_other = EMIT(gen, OP_JUMP_IF_ZERO, .a = result->reg);
    TRY(compile_scalar(gen, node->operands[1], result->reg, result));

    const size_t to_end = EMIT(gen, OP_JUMP);
    emit_target(gen, to_other);
    TRY(compile_scalar(gen, node->operands[2], result->reg, &other));
    emit_target(gen, to_end);
    result->pointees = common_space(result, &other);
    if (is_pointer(result))
        return NULL;
    /* Either side is already extended from its own type, so one conversion serves both. */
    wrap(gen, result, is_pointer(&other) ? other.type : common_type(result, &other));
    return NULL;
}

static struct error *compile_index(struct codegen *gen, struct operand *result)
{
    const struct node *node = result->node;
    struct operand index;

    TRY(compile_scalar(gen, node->operands[0], result->reg, result));
    TRY(compile_scalar(gen, node->operands[1], result->reg + 1U, &index));
    if (is_pointer(result) && is_pointer(&index))
        return OPERAND_ERROR(gen, &index, "an index must be an integer");
    if (is_pointer(result) || is_pointer(&index))
        TRY(move_pointer(gen, OP_ADD, result, &index));
    return operand_dereference(gen, result);
}

static struct error *compile_cast(struct codegen *gen, struct operand *result)
{
    const struct node *node = result->node;
    const struct type *type = &void_type;

    TRY(codegen_find_type(gen, &node->type_name, &type));
    if (!type_is_scalar(type))
        return SYNTAX_ERROR(gen->probe, node->type_name.span,
                            "a cast is to an integer or a pointer, not to %s", codegen_type_name(gen, type));
    TRY(compile_scalar(gen, node->operands[0], result->reg, result));
    operand_convert(gen, result, type);
    return NULL;
}

/* The parser cannot tell sizeof(a_typedef) from sizeof(a_value). */
static struct error *find_sizeof_type(struct codegen *gen, const struct node *node, struct operand *operand)
{
    const struct node *inner = node->operands[0];

    if (!inner)
        return codegen_find_type(gen, &node->type_name, &operand->type);

    AUTO(error) struct error *as_value = compile_operand(gen, inner, operand->reg, operand);
    if (!as_value || inner->kind != NODE_NAME)
        return TAKE(as_value);

    const struct type_name name = {.tag = TAG_TYPEDEF, .name = inner->name};
    AUTO(error) struct error *as_type = codegen_find_type(gen, &name, &operand->type);
    return as_type ? TAKE(as_value) : NULL;
}

static struct error *compile_sizeof(struct codegen *gen, struct operand *result)
{
    const struct codegen before = *gen;
    struct operand operand = {.type = &void_type, .reg = result->reg};

    TRY(find_sizeof_type(gen, result->node, &operand));
    if (!operand.type->size)
        return OPERAND_ERROR(gen, result, "the size of %s is not known",
                             codegen_type_name(gen, operand.type));
    /* The operand is not evaluated. */
    gen->code.count = before.code.count;
    gen->saved_count = before.saved_count;
    gen->uses_latency = before.uses_latency;
    EMIT(gen, OP_CONSTANT, .to = result->reg, .immediate = operand.type->size);
    result->type = type_integer(sizeof(uint64_t), false);
    return NULL;
}

/* arg1 and retval are integers, so any 64-bit one passes for the address of a string. */
static struct error *load_string(struct codegen *gen, struct operand *operand)
{
    TRY(operand_load(gen, operand));
    if (operand->type->size != sizeof(uint64_t))
        return OPERAND_ERROR(gen, operand, "a string takes a pointer or an array, and this is of type %s",
                             codegen_type_name(gen, operand->type));
    return NULL;
}

static struct error *compile_strcmp(struct codegen *gen, struct operand *result)
{
    const struct bytes literal = result->node->literal;
    const uint8_t reg = result->reg;
    struct operand string;
    size_t skip = SIZE_MAX;

    TRY(compile_operand(gen, result->node->operands[0], reg + 1U, &string));
    TRY(load_string(gen, &string));
    for (size_t done = 0; done < literal.size; done += sizeof(uint64_t)) {
        const uint32_t size = (uint32_t)MIN(literal.size - done, sizeof(uint64_t));
        uint64_t word = 0;

        memcpy(&word, literal.data + done, size);
        if (done) {
            /* A mismatch goes from one jump to the next, and so to the end. */
            emit_target(gen, skip);
            skip = EMIT(gen, OP_JUMP_IF_ZERO, .a = reg);
            emit_with_constant(gen, OP_ADD, string.reg, sizeof(word));
        }
        EMIT(gen, OP_MATCH, .to = reg, .a = string.reg, .b = (uint8_t)string.pointees, .aux = size,
             .immediate = word);
    }
    emit_target(gen, skip);
    result->type = int_type();
    return NULL;
}

static struct error *compile_node(struct codegen *gen, struct operand *result)
{
    const struct node *node = result->node;

    switch (node->kind) {
    case NODE_NUMBER:
        EMIT(gen, OP_CONSTANT, .to = result->reg, .immediate = node->number);
        result->type = node->number_type;
        return NULL;
    case NODE_NAME:
        return compile_name(gen, result);
    case NODE_UNARY:
        return compile_unary(gen, result);
    case NODE_DEREFERENCE:
        TRY(compile_scalar(gen, node->operands[0], result->reg, result));
        return operand_dereference(gen, result);
    case NODE_ADDRESS:
        TRY(compile_operand(gen, node->operands[0], result->reg, result));
        return operand_address(gen, result, result->type);
    case NODE_CAST:
        return compile_cast(gen, result);
    case NODE_SIZEOF:
        return compile_sizeof(gen, result);
    case NODE_DOT:
    case NODE_ARROW:
        return compile_member(gen, result);
    case NODE_INDEX:
        return compile_index(gen, result);
    case NODE_BINARY:
        return compile_binary(gen, result);
    case NODE_CONDITIONAL:
        return compile_conditional(gen, result);
    case NODE_COMMA:
        TRY(compile_scalar(gen, node->operands[0], result->reg, result));
        return compile_scalar(gen, node->operands[1], result->reg, result);
    case NODE_STRCMP:
        break;
    }
    return compile_strcmp(gen, result);
}

static struct error *check_length(const struct codegen *gen, const struct node *node)
{
    TRY_ALLOC(!gen->out_of_memory);
    if (gen->code.count > VM_MAX_INSTRUCTIONS)
        return SYNTAX_ERROR(gen->probe, node->focus, "a probe compiles to at most %d steps; split it in two",
                            VM_MAX_INSTRUCTIONS);
    return NULL;
}

struct error *compile_operand(struct codegen *gen, const struct node *node, unsigned reg,
                              struct operand *result)
{
    *result = (struct operand){.node = node, .type = &void_type, .reg = (uint8_t)reg, .pointees = SPACE_ANY};
    if (reg + SPARE_REGISTERS >= VM_REGISTERS)
        return OPERAND_ERROR(gen, result,
                             "more than %d operators wait for this value; simplify the expression",
                             VM_REGISTERS - SPARE_REGISTERS - 1);
    TRY(compile_node(gen, result));
    result->node = node;
    return check_length(gen, node);
}

struct error *compile_scalar(struct codegen *gen, const struct node *node, unsigned reg,
                             struct operand *result)
{
    TRY(compile_operand(gen, node, reg, result));
    return operand_load(gen, result);
}

static struct error *compile_value(struct codegen *gen, size_t index, uint32_t *string_count)
{
    const struct probe_syntax *syntax = gen->probe->syntax;
    const size_t begin = EMIT(gen, OP_BEGIN_VALUE, .a = (uint8_t)index);
    struct operand value;

    TRY(compile_operand(gen, syntax->values[index], 0, &value));
    if (syntax->format.conversions[index].letter == 's') {
        const uint64_t array_size = value.type->kind == TYPE_ARRAY ? value.type->size : 0;

        TRY(load_string(gen, &value));
        EMIT(gen, OP_EMIT_STRING, .b = (uint8_t)value.pointees, .aux = (*string_count)++,
             .immediate = array_size);
    } else {
        TRY(operand_load(gen, &value));
        EMIT(gen, OP_EMIT);
    }
    emit_target(gen, begin);
    return check_length(gen, value.node);
}

static struct error *compile_main(struct codegen *gen, uint32_t *string_count)
{
    const struct probe_syntax *syntax = gen->probe->syntax;

    TRY(codegen_check_signature(gen));
    if (syntax->predicate) {
        struct operand predicate;

        TRY(compile_scalar(gen, syntax->predicate, 0, &predicate));
        EMIT(gen, OP_REJECT_IF_ZERO);
        TRY(check_length(gen, syntax->predicate));
    }
    for (size_t i = 0; i < syntax->format.count; i++)
        TRY(compile_value(gen, i, string_count));
    return NULL;
}

static void compile_entry(struct codegen *gen)
{
    for (uint32_t i = 0; i < gen->saved_count; i++) {
        const struct saved_value *saved = &gen->saved[i];
        const size_t begin = EMIT(gen, OP_BEGIN_VALUE, .a = (uint8_t)i);

        emit_place(gen, &saved->binding->place, 0);
        if (saved->size)
            EMIT(gen, OP_LOAD, .b = (uint8_t)saved->binding->place.space, .aux = saved->size,
                 .immediate = saved->offset);
        EMIT(gen, OP_EMIT);
        emit_target(gen, begin);
    }
}

struct error *probe_compile(const struct probe *probe, const struct scope *scope, struct compiled *compiled)
{
    struct codegen gen = {.probe = probe, .scope = scope};

    *compiled = (struct compiled){0};

    struct error *error = compile_main(&gen, &compiled->string_count);
    compiled->main = gen.code;
    gen.code = (struct bytecode){0};
    compile_entry(&gen);
    compiled->entry = gen.code;
    compiled->needs_entry = gen.uses_latency || gen.saved_count;
    arena_deinit(&gen.arena);
    if (!error && gen.out_of_memory)
        error = error_no_memory();
    if (error)
        compiled_deinit(compiled);
    return error;
}

void compiled_deinit(struct compiled *compiled)
{
    free(compiled->main.items);
    free(compiled->entry.items);
    *compiled = (struct compiled){0};
}
