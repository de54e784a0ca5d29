/*
 * What a probe compiles to: a short program for a register machine, whose jumps go only forward.
 * bpf/probe/interpreter.h runs it, in the kernel and, for tests, natively.
 */
#pragma once

#include <stdbool.h>

#include "bpf/abi/arch.h"

enum {
    VM_REGISTERS = 64,
    VM_MAX_INSTRUCTIONS = 1024, /* in one program */
    VM_MAX_VALUES = 16,         /* that one event carries */
    VM_MAX_ARGUMENTS = 12,
    VM_MAX_SAVED = 8, /* that a function's entry passes to its return */
    VM_MAX_STRING_SIZE = 4096,
};

/* What is set before a program starts. Which of them mean anything depends on the kind of probe. */
enum vm_input {
    INPUT_REGISTER,                                   /* plus a DWARF number: uprobes and kprobes */
    INPUT_ARGUMENT = INPUT_REGISTER + REGISTER_COUNT, /* plus an index: fentry and fexit */
    INPUT_RESULT = INPUT_ARGUMENT + VM_MAX_ARGUMENTS, /* fexit */
    INPUT_RECORD,                                     /* the kernel address of a tracepoint's record */
    INPUT_COUNT,
};

enum vm_builtin {
    BUILTIN_TID,
    BUILTIN_PID,
    BUILTIN_UID,
    BUILTIN_GID,
    BUILTIN_CPU,
    BUILTIN_TASK,
};

/* Where a pointer may point. One that a traced program chose never reads the kernel. */
enum vm_space {
    SPACE_USER,
    SPACE_ANY, /* the address tells which */
};

/* r[x] is a 64-bit register. `target` counts instructions from the start of the program. */
enum vm_opcode {
    OP_CONSTANT, /* r[to] = immediate */
    OP_INPUT,    /* r[to] = the input `aux` */
    OP_BUILTIN,  /* r[to] = the builtin `aux` */
    OP_LOAD,     /* r[to] = the `aux` (1 to 8) bytes at r[a] + immediate in the space `b`, zero-extended */
    OP_MATCH,    /* r[to] = whether the `aux` (1 to 8) bytes at r[a] in the space `b` are the low ones of
                    immediate */
    OP_NARROW,   /* r[to] = the low `aux` (1 to 64) bits of r[a], sign-extended if `b` */

    /* r[to] = r[a] op r[b]. Shifts take their count modulo 64. */
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE_UNSIGNED,
    OP_DIVIDE_SIGNED,
    OP_REMAINDER_UNSIGNED,
    OP_REMAINDER_SIGNED,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT_UNSIGNED,
    OP_SHIFT_RIGHT_SIGNED,
    OP_EQUAL,
    OP_NOT_EQUAL,
    OP_LESS_UNSIGNED,
    OP_LESS_SIGNED,
    OP_AT_MOST_UNSIGNED,
    OP_AT_MOST_SIGNED,

    OP_JUMP,            /* to the target `aux` */
    OP_JUMP_IF_ZERO,    /* the same, if r[a] is 0 */
    OP_JUMP_IF_NONZERO, /* the same, if it is not */

    OP_REJECT_IF_ZERO, /* ends the program with no event, if r[a] is 0 */
    /*
     * What follows computes the value numbered `a`. A fault in it is noted for that value, and the program
     * goes on at the target `aux`. A fault before any OP_BEGIN_VALUE is the predicate's, and ends the
     * program.
     */
    OP_BEGIN_VALUE,
    OP_EMIT,        /* that value is r[a] */
    OP_EMIT_STRING, /* the same, and the string there, in the space `b`, goes to the event's string number
                       `aux`. If immediate is not 0, it is the size of an array that need not end in a NUL */

    /* In a return probe. Its entry program has no predicate, and saves up to VM_MAX_SAVED values. */
    OP_SAVED,   /* r[to] = the entry's value `aux`; or its fault */
    OP_LATENCY, /* r[to] = nanoseconds since the entry */

    OP_COUNT,
};

struct vm_instruction {
    __u8 opcode;
    __u8 to;
    __u8 a;
    __u8 b;
    __u32 aux;
    __u64 immediate;
};

enum vm_fault {
    FAULT_NONE,
    FAULT_NULL_POINTER, /* a read from the first page */
    FAULT_UNREADABLE,
    FAULT_DIVISION_BY_ZERO,
    FAULT_NO_ENTRY,          /* the function's entry was not seen */
    FAULT_STRING_UNREADABLE, /* the value holds the pointer, so user space can try again */
};

/* What a program leaves. Strings follow it, each NUL-terminated in a slot of one fixed size. */
struct vm_output {
    __u64 predicate_fault;
    __u8 faults[VM_MAX_VALUES];
    __u64 values[VM_MAX_VALUES];
};

/* What a function's entry leaves for its return. */
struct vm_entry {
    __u64 time; /* 0 if the entry was not seen */
    __u8 faults[VM_MAX_SAVED];
    __u64 values[VM_MAX_SAVED];
};

struct vm_state {
    __u64 inputs[INPUT_COUNT];
    __u64 registers[VM_REGISTERS];
    struct vm_entry entry;
    __u64 now;
    __u32 next;        /* instruction */
    __u32 value;       /* being computed; VM_MAX_VALUES in the predicate */
    __u32 after_fault; /* the target to go on at */
    __u32 rejected;
};
