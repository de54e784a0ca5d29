/*
 * The inside of the compiler. One pass over the tree checks types and emits code.
 *
 * Registers are a stack: an expression is computed into the one that it is given, and may use those above.
 * A scalar in a register is always extended to 64 bits as its type demands, so widening costs nothing.
 */
#pragma once

#include "probe/compile/compiler.h"
#include "probe/syntax/ast.h"

/* What a function's entry keeps for its return: a binding's sum, or `size` bytes at `offset` from it. */
struct saved_value {
    const struct binding *binding;
    uint64_t offset;
    uint32_t size;
};

struct codegen {
    const struct probe *probe;
    const struct scope *scope;
    struct bytecode code;
    bool out_of_memory;
    bool uses_latency;
    struct saved_value saved[VM_MAX_SAVED];
    uint32_t saved_count;
    struct arena arena;
};

/* The result of an expression. */
struct operand {
    const struct node *node; /* that an error points at */
    const struct type *type;
    uint8_t reg;
    enum vm_space pointees;

    bool in_memory; /* not read yet: `reg` holds an address in `space` */
    enum vm_space space;
    const struct binding *at_entry; /* if set, that address is this binding's, and is not in `reg` yet */
    uint64_t bit_offset;            /* from the address; or, in a small record, within the register */
    uint32_t bit_size;              /* 0 unless it is a bit-field */
};

#define OPERAND_ERROR(gen, operand, ...) SYNTAX_ERROR((gen)->probe, (operand)->node->span, __VA_ARGS__)

/* Appends an instruction and returns its number. Running out of memory sticks in `gen`. */
size_t emit_instruction(struct codegen *gen, struct vm_instruction instruction);
#define EMIT(gen, ...) emit_instruction(gen, (struct vm_instruction){.opcode = __VA_ARGS__})

/* Makes the instruction numbered `jump` lead to the next one that is emitted. */
void emit_target(struct codegen *gen, size_t jump);

/* r[reg] = r[reg] op constant, by way of the next register. */
void emit_with_constant(struct codegen *gen, enum vm_opcode opcode, uint8_t reg, uint64_t constant);

/* Computes the place's sum; or, for a __data_loc, the pointer. Uses two more registers. */
void emit_place(struct codegen *gen, const struct place *place, uint8_t reg);

/* Returns the type as C spells it, for a message. */
const char *codegen_type_name(struct codegen *gen, const struct type *type);

/* Leaves the operand's value in its register as an integer or a pointer. An array gives its address. */
struct error *operand_load(struct codegen *gen, struct operand *operand);

/* Turns an operand in memory into a pointer to `target` that holds its address. */
struct error *operand_address(struct codegen *gen, struct operand *operand, const struct type *target);

/* Converts a loaded operand to a scalar type. */
void operand_convert(struct codegen *gen, struct operand *operand, const struct type *type);

bool type_is_scalar(const struct type *type);

/* Each of these compiles result->node into result->reg. */
struct error *compile_name(struct codegen *gen, struct operand *result);
struct error *compile_member(struct codegen *gen, struct operand *result);

/* Compiles any expression. What is in memory is not read yet. */
struct error *compile_operand(struct codegen *gen, const struct node *node, unsigned reg,
                              struct operand *result);

/* The same, and loads it. */
struct error *compile_scalar(struct codegen *gen, const struct node *node, unsigned reg,
                             struct operand *result);

/* Turns a loaded pointer into what it points to. */
struct error *operand_dereference(struct codegen *gen, struct operand *operand);

struct error *operand_bind(struct codegen *gen, struct operand *operand, const struct binding *binding,
                           const struct type *type);

struct error *codegen_find_type(struct codegen *gen, const struct type_name *name,
                                const struct type **result);

struct error *codegen_check_signature(struct codegen *gen);
