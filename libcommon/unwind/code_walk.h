/*
 * Rules for code that has no unwind data and need not have a frame pointer: all of musl, the gap that glibc
 * leaves around its clone system call, the compiler's start-up files, a codec's hand-written assembly.
 *
 * Whatever a function has put on the stack, it takes off before it returns. So we follow the code from the
 * program counter to a return, and add up what it does to the stack on the way.
 */
#pragma once

#include "elf/instruction.h"
#include "elf/object.h"
#include "unwind/rule.h"

/*
 * Returns the rule for the instruction at `elf_address`, in `arena`; NULL if no return can be reached.
 * A call that never returns can mislead the walk, so check the caller that the rule gives.
 */
const struct rule *code_walk_rule(struct decoder *decoder, const struct object *program, uint64_t elf_address,
                                  bool after_call, struct arena *arena);

/* Where machine code is read from. */
struct code {
    size_t (*read)(const void *source, uint64_t address, void *buffer, size_t size); /* returns how many */
    const void *source;
};

/* Its addresses are ELF addresses. */
struct code code_in_file(const struct object *program);

/* The caller's frame pointer, with the return address above it. */
struct frame_record {
    struct formula place;
    bool exists; /* false if the function has not pushed it (yet) */
};

/*
 * Finds the frame record of the code at `address`. This is less demanding than code_walk_rule(): the code
 * need not keep the stack aligned, nor ever return.
 */
bool code_walk_frame_record(struct decoder *decoder, struct code code, uint64_t address,
                            struct frame_record *record);
