/*
 * Runs bytecode, one instruction at a time. The same code is compiled for BPF and natively.
 *
 * The includer first defines these, which take the `context` that it gives vm_step():
 *
 *     bool vm_read(void *context, void *to, __u32 size, __u64 address, enum vm_space space);
 *     bool vm_read_string(void *context, __u32 slot, __u64 address, __u64 array_size, enum vm_space space);
 *     __u64 vm_builtin(void *context, enum vm_builtin which);
 *
 * and these:
 *
 *     VM_INLINE
 *     VM_BOUND(index, count)  `index` if it is below `count`, in a way that the verifier can see
 *     VM_HAS(first, last)     false only if no program has an opcode in that range, whose code is then dead
 */
#pragma once

#include "bpf/abi/bytecode.h"

#define VM_REGISTER(vm, number) ((vm)->registers[VM_BOUND(number, VM_REGISTERS)])

VM_INLINE void vm_start(struct vm_state *vm, struct vm_output *output)
{
    vm->next = vm->rejected = 0;
    vm->value = VM_MAX_VALUES;
    vm->after_fault = VM_MAX_INSTRUCTIONS;
    output->predicate_fault = FAULT_NONE;
}

VM_INLINE __u64 vm_magnitude(__u64 value)
{
    return (__s64)value < 0 ? -value : value;
}

/* BPF has signed division only from Linux 6.6 on. */
VM_INLINE __u64 vm_divide(enum vm_opcode opcode, __u64 a, __u64 b)
{
    const bool is_signed = opcode == OP_DIVIDE_SIGNED || opcode == OP_REMAINDER_SIGNED;
    const __u64 dividend = is_signed ? vm_magnitude(a) : a, divisor = is_signed ? vm_magnitude(b) : b;

    if (opcode == OP_DIVIDE_UNSIGNED || opcode == OP_DIVIDE_SIGNED)
        return is_signed && (__s64)(a ^ b) < 0 ? -(dividend / divisor) : dividend / divisor;
    return is_signed && (__s64)a < 0 ? -(dividend % divisor) : dividend % divisor;
}

VM_INLINE __u64 vm_binary(enum vm_opcode opcode, __u64 a, __u64 b)
{
    /* clang-format off */
    switch (opcode) {
    case OP_ADD:                  return a + b;
    case OP_SUBTRACT:             return a - b;
    case OP_MULTIPLY:             return a * b;
    case OP_AND:                  return a & b;
    case OP_OR:                   return a | b;
    case OP_XOR:                  return a ^ b;
    case OP_SHIFT_LEFT:           return a << b % 64;
    case OP_SHIFT_RIGHT_UNSIGNED: return a >> b % 64;
    case OP_SHIFT_RIGHT_SIGNED:   return (__u64)((__s64)a >> b % 64);
    case OP_EQUAL:                return a == b;
    case OP_NOT_EQUAL:            return a != b;
    case OP_LESS_UNSIGNED:        return a < b;
    case OP_LESS_SIGNED:          return (__s64)a < (__s64)b;
    case OP_AT_MOST_UNSIGNED:     return a <= b;
    case OP_AT_MOST_SIGNED:       return (__s64)a <= (__s64)b;
    default:                      return 0;
    }
    /* clang-format on */
}

VM_INLINE enum vm_fault vm_load(void *context, __u64 *to, __u64 base, __u64 offset, __u32 size,
                                enum vm_space space)
{
    /* A member may lie far into its structure, so it is the base that tells a null pointer. */
    if (base < ARCH_PAGE_SIZE)
        return FAULT_NULL_POINTER;
    *to = 0;
    return vm_read(context, to, (__u32)VM_BOUND(size - 1, sizeof(*to)) + 1, base + offset, space)
               ? FAULT_NONE
               : FAULT_UNREADABLE;
}

/* A string that differs early may end just short of an unmapped page, so each page is compared on its own. */
VM_INLINE enum vm_fault vm_match(void *context, __u64 *to, __u64 address,
                                 const struct vm_instruction *instruction)
{
    const __u64 left_in_page = ARCH_PAGE_SIZE - address % ARCH_PAGE_SIZE, wanted = instruction->immediate;
    const __u32 size = instruction->aux, first = size < left_in_page ? size : (__u32)left_in_page;
    enum vm_fault fault = vm_load(context, to, address, 0, first, instruction->b);

    if (!fault && first < size && !((*to ^ wanted) << (64 - 8 * first) % 64))
        fault = vm_load(context, to, address, 0, size, instruction->b);
    else if (first < size)
        *to = ~wanted;
    *to = !((*to ^ wanted) << (64 - 8 * size) % 64);
    return fault;
}

VM_INLINE enum vm_fault vm_emit_string(void *context, __u64 address, const struct vm_instruction *instruction)
{
    if (address < ARCH_PAGE_SIZE)
        return FAULT_NULL_POINTER;
    return vm_read_string(context, instruction->aux, address, instruction->immediate, instruction->b)
               ? FAULT_NONE
               : FAULT_STRING_UNREADABLE;
}

VM_INLINE enum vm_fault vm_execute(void *context, struct vm_state *vm, struct vm_output *output,
                                   const struct vm_instruction *instruction)
{
    const __u64 a = VM_REGISTER(vm, instruction->a), b = VM_REGISTER(vm, instruction->b);
    const enum vm_opcode opcode = instruction->opcode;
    const __u32 aux = instruction->aux;
    __u64 *to = &VM_REGISTER(vm, instruction->to);

    switch (opcode) {
    case OP_CONSTANT:
        *to = instruction->immediate;
        break;
    case OP_INPUT:
        *to = vm->inputs[VM_BOUND(aux, INPUT_COUNT)];
        break;
    case OP_BUILTIN:
        if (VM_HAS(OP_BUILTIN, OP_BUILTIN))
            *to = vm_builtin(context, aux);
        break;
    case OP_LOAD:
        if (VM_HAS(OP_LOAD, OP_LOAD))
            return vm_load(context, to, a, instruction->immediate, aux, instruction->b);
        break;
    case OP_MATCH:
        if (VM_HAS(OP_MATCH, OP_MATCH))
            return vm_match(context, to, a, instruction);
        break;
    case OP_NARROW:
        *to = vm_binary(instruction->b ? OP_SHIFT_RIGHT_SIGNED : OP_SHIFT_RIGHT_UNSIGNED,
                        a << (64 - aux) % 64, 64 - aux);
        break;
    case OP_DIVIDE_UNSIGNED ... OP_REMAINDER_SIGNED:
        if (!b)
            return FAULT_DIVISION_BY_ZERO;
        if (VM_HAS(OP_DIVIDE_UNSIGNED, OP_REMAINDER_SIGNED))
            *to = vm_divide(opcode, a, b);
        break;
    case OP_JUMP ... OP_JUMP_IF_NONZERO:
        if (opcode == OP_JUMP || (opcode == OP_JUMP_IF_ZERO) == (a == 0))
            vm->next = aux;
        break;
    case OP_REJECT_IF_ZERO:
        vm->rejected = !a;
        break;
    case OP_BEGIN_VALUE:
        vm->value = instruction->a;
        vm->after_fault = aux;
        output->faults[VM_BOUND(vm->value, VM_MAX_VALUES)] = FAULT_NONE;
        break;
    case OP_EMIT:
    case OP_EMIT_STRING:
        output->values[VM_BOUND(vm->value, VM_MAX_VALUES)] = a;
        return opcode == OP_EMIT ? FAULT_NONE : vm_emit_string(context, a, instruction);
    case OP_SAVED:
        *to = vm->entry.values[VM_BOUND(aux, VM_MAX_SAVED)];
        return vm->entry.time ? vm->entry.faults[VM_BOUND(aux, VM_MAX_SAVED)] : FAULT_NO_ENTRY;
    case OP_LATENCY:
        *to = vm->now - vm->entry.time;
        return vm->entry.time ? FAULT_NONE : FAULT_NO_ENTRY;
    default:
        if (VM_HAS(OP_ADD, OP_AT_MOST_SIGNED))
            *to = vm_binary(opcode, a, b);
    }
    return FAULT_NONE;
}

/* Runs `instruction`, number vm->next. The program ends when that is past its last, or on vm->rejected. */
VM_INLINE void vm_step(void *context, struct vm_state *vm, struct vm_output *output,
                       const struct vm_instruction *instruction)
{
    vm->next++;

    const enum vm_fault fault = vm_execute(context, vm, output, instruction);
    if (!fault)
        return;
    if (vm->value < VM_MAX_VALUES)
        output->faults[VM_BOUND(vm->value, VM_MAX_VALUES)] = (__u8)fault;
    else
        output->predicate_fault = fault;
    vm->next = vm->after_fault;
}
