/* Walks a probe: its predicate, its values, and what its function's entry must keep. */
#include "probe/compile/codegen.h"

enum {
    SPARE_REGISTERS = 2 /* that any step may use above its operands */
};

static struct error *compile_cast(struct codegen *gen, struct operand *result)
{
    const struct node *node = result->node;
    const struct type *type = &void_type;

    TRY(codegen_find_type(gen, &node->type_name, &type));
    if (!type_is_scalar(type))
        return SYNTAX_ERROR(gen->probe, node->type_name.span,
                            "a cast is to an integer or a pointer, not to %s", codegen_spell(gen, type));
    TRY(compile_scalar(gen, node->operands[0], result->reg, result));
    operand_convert(gen, result, type);
    return NULL;
}

/* The parser cannot tell sizeof(a_typedef) from sizeof(a_value). */
static struct error *find_measured_type(struct codegen *gen, const struct node *node, struct operand *operand)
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

    TRY(find_measured_type(gen, result->node, &operand));
    if (!operand.type->size)
        return OPERAND_ERROR(gen, result, "the size of %s is not known", codegen_spell(gen, operand.type));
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
                             codegen_spell(gen, operand->type));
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
    result->type = type_integer(sizeof(int), true);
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
