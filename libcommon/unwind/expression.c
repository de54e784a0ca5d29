#include "unwind/expression.h"

#include <dwarf.h>

enum {
    MAX_OPERATIONS = 32, /* a PLT's has 9 */
};

/* The operands of an unknown operation are misread as operations, but evaluation fails before those run. */
static Dwarf_Op read_operation(struct reader *reader)
{
    Dwarf_Op op = {.atom = reader_u8(reader)};

    switch (op.atom) {
    case DW_OP_const1u ... DW_OP_const8s: {
        const unsigned int form = op.atom - DW_OP_const1u, size = 1U << form / 2;

        op.number = form % 2 ? (uint64_t)reader_signed(reader, size) : reader_unsigned(reader, size);
        break;
    }
    case DW_OP_pick:
        op.number = reader_u8(reader);
        break;
    case DW_OP_constu:
    case DW_OP_plus_uconst:
        op.number = reader_uleb128(reader);
        break;
    case DW_OP_consts:
    case DW_OP_breg0 ... DW_OP_breg31:
        op.number = (uint64_t)reader_sleb128(reader);
        break;
    case DW_OP_bregx:
        op.number = reader_uleb128(reader);
        op.number2 = (uint64_t)reader_sleb128(reader);
        break;
    default:
        break;
    }
    return op;
}

const struct expression *expression_decode(struct bytes code, bool with_cfa, struct arena *arena)
{
    Dwarf_Op operations[MAX_OPERATIONS] = {{.atom = DW_OP_call_frame_cfa}};
    struct reader reader = reader_at(code, 0);
    size_t count = with_cfa;

    while (reader_left(&reader) && count < MAX_OPERATIONS)
        operations[count++] = read_operation(&reader);
    if (reader.failed || reader_left(&reader))
        return NULL;

    const struct expression expression = {count, arena_copy(arena, operations, count * sizeof(*operations))};
    return expression.operations ? arena_copy(arena, &expression, sizeof(expression)) : NULL;
}

struct evaluation {
    uint64_t values[32];
    size_t depth;
    bool failed;
};

static void push(struct evaluation *stack, uint64_t value)
{
    stack->failed |= stack->depth == ARRAY_SIZE(stack->values);
    if (!stack->failed)
        stack->values[stack->depth++] = value;
}

static uint64_t peek(struct evaluation *stack, uint64_t below_top)
{
    stack->failed |= below_top >= stack->depth;
    return stack->failed ? 0 : stack->values[stack->depth - 1 - below_top];
}

static uint64_t pop(struct evaluation *stack)
{
    const uint64_t value = peek(stack, 0);

    stack->depth -= !stack->failed;
    return value;
}

static uint64_t binary(struct evaluation *stack, uint8_t atom)
{
    const uint64_t b = pop(stack), a = pop(stack);
    const int order = COMPARE((int64_t)a, (int64_t)b);

    /* clang-format off */
    switch (atom) {
    case DW_OP_plus:  return a + b;
    case DW_OP_minus: return a - b;
    case DW_OP_mul:   return a * b;
    case DW_OP_and:   return a & b;
    case DW_OP_or:    return a | b;
    case DW_OP_xor:   return a ^ b;
    case DW_OP_shl:   return b < 64 ? a << b : 0;
    case DW_OP_shr:   return b < 64 ? a >> b : 0;
    case DW_OP_shra:  return (uint64_t)((int64_t)a >> MIN(b, 63));
    case DW_OP_eq:    return order == 0;
    case DW_OP_ne:    return order != 0;
    case DW_OP_lt:    return order < 0;
    case DW_OP_le:    return order <= 0;
    case DW_OP_gt:    return order > 0;
    case DW_OP_ge:    return order >= 0;
    default:          stack->failed = true; return 0;
    }
    /* clang-format on */
}

static uint64_t register_plus(struct evaluation *stack, const struct machine_state *state, uint64_t reg,
                              uint64_t offset)
{
    uint64_t value = 0;

    stack->failed |= !machine_state_get(state, reg, &value);
    return value + offset;
}

static void execute(struct evaluation *stack, const Dwarf_Op *op, const struct machine_state *state,
                    uint64_t cfa, struct stack_memory *memory)
{
    uint64_t word = 0;

    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        push(stack, op->atom - (uint64_t)DW_OP_lit0);
        break;
    case DW_OP_const1u ... DW_OP_consts:
        push(stack, op->number);
        break;
    case DW_OP_breg0 ... DW_OP_breg31:
        push(stack, register_plus(stack, state, op->atom - (uint64_t)DW_OP_breg0, op->number));
        break;
    case DW_OP_bregx:
        push(stack, register_plus(stack, state, op->number, op->number2));
        break;
    case DW_OP_call_frame_cfa:
        push(stack, cfa);
        break;
    case DW_OP_plus_uconst:
        push(stack, pop(stack) + op->number);
        break;
    case DW_OP_deref:
        word = pop(stack);
        stack->failed |= !stack_memory_read(memory, word, &word);
        push(stack, word);
        break;
    case DW_OP_dup:
    case DW_OP_over:
    case DW_OP_pick:
        push(stack, peek(stack, op->atom == DW_OP_pick ? op->number : op->atom == DW_OP_over));
        break;
    case DW_OP_drop:
        pop(stack);
        break;
    case DW_OP_nop:
        break;
    default:
        push(stack, binary(stack, op->atom));
    }
}

bool expression_evaluate(const struct expression *expression, const struct machine_state *state, uint64_t cfa,
                         struct stack_memory *memory, uint64_t *result)
{
    struct evaluation stack = {0};

    for (size_t i = 0; i < expression->count && !stack.failed; i++)
        execute(&stack, &expression->operations[i], state, cfa, memory);
    *result = pop(&stack);
    return !stack.failed;
}
