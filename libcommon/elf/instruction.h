/* Decodes machine code, far enough to tell where control goes and what happens to the stack. */
#pragma once

#include "base/error.h"
#include "base/reader.h"
#include "bpf/abi/arch.h"

enum instruction_kind {
    INSTRUCTION_PLAIN,        /* leaves the stack and frame pointers alone */
    INSTRUCTION_PUSH,         /* `reg` is pushed */
    INSTRUCTION_POP,          /* `reg` is popped */
    INSTRUCTION_ADD_TO_SP,    /* sp += operand */
    INSTRUCTION_SP_FROM_FP,   /* sp = fp + operand */
    INSTRUCTION_FP_FROM_SP,   /* fp = sp + operand */
    INSTRUCTION_LEAVE,        /* sp = fp, then fp is popped */
    INSTRUCTION_CLOBBER_SP,   /* any other write to the stack pointer */
    INSTRUCTION_CLOBBER_FP,   /* any other write to the frame pointer */
    INSTRUCTION_STORE,        /* `reg` and `second_reg` go to the words at sp + offset; then sp += operand */
    INSTRUCTION_LOAD,         /* the same, the other way */
    INSTRUCTION_CLOBBER_LINK, /* any other write to the link register */
    INSTRUCTION_CALL,         /* on x86-64, of the address `operand`; 0 if the call is indirect */
    INSTRUCTION_RETURN,
    INSTRUCTION_JUMP,          /* to the address `operand` */
    INSTRUCTION_BRANCH,        /* to the address `operand`, or on to the next instruction */
    INSTRUCTION_JUMP_VIA_SLOT, /* through a pointer at a fixed place: a PLT stub, or a tail call */
    INSTRUCTION_DEAD_END,      /* a trap, or a jump to a computed place */
};

/* A copy of a whole register, besides those that have a kind above. Only x86-64's are told. */
enum move_kind {
    MOVE_NONE,
    MOVE_REGISTER,   /* `reg` = `second_reg` + offset */
    MOVE_TO_STACK,   /* `second_reg` goes to the word at sp + offset */
    MOVE_FROM_STACK, /* `reg` comes from there */
};

struct instruction {
    enum instruction_kind kind;
    uint32_t size;
    int32_t reg; /* a DWARF register number, or -1 */
    int32_t second_reg;
    int32_t offset;
    int64_t operand;
    enum move_kind move;
    uint32_t written;    /* on x86-64, a bit for each register that it may change, by DWARF number */
    bool is_fp_relative; /* it has an operand in memory whose base is the frame pointer */
};

struct decoder;

struct error *decoder_new(struct decoder **result);
void decoder_free(struct decoder *decoder);
DEFINE_AUTO(decoder)

/* Decodes the instruction at the start of `code`, which lies at `address`. False if there is none. */
bool decoder_decode(struct decoder *decoder, struct bytes code, uint64_t address, struct instruction *result);

/*
 * Whether the kernel may take the instruction at the start of `code` for another. It emulates some probed
 * instructions by their opcode alone, so a vector instruction that shares one with a jump is never run.
 */
bool instruction_confuses_uprobes(struct bytes code);

/* Finds the target of a long jump, if byte `at` of `code` (at `address`) may start one. Decodes no more. */
bool instruction_may_jump(struct bytes code, size_t at, uint64_t address, uint64_t *target);

/* Returns the distance in bytes from an A64 `b` or `bl` to its target: a signed 26-bit count of words. */
static inline int64_t a64_branch_offset(uint32_t word)
{
    return ((int64_t)(word & 0x1ffffff) - (int64_t)(word & 0x2000000)) * 4;
}
