/* C's arithmetic: promotions, the usual conversions, pointers and short circuits. Overflow wraps. */
#include "probe/compile/codegen.h"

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

/* An address that is made from something that the program chose stays in the program. */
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

struct error *compile_unary(struct codegen *gen, struct operand *result)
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
        return OPERAND_ERROR(gen, pointer, "the size of %s is not known", codegen_spell(gen, target));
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

struct error *compile_binary(struct codegen *gen, struct operand *result)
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

struct error *compile_conditional(struct codegen *gen, struct operand *result)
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

struct error *compile_index(struct codegen *gen, struct operand *result)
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
