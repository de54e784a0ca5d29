/* Decides at which instruction of a function a probe goes, and refuses one that could harm the program. */
#pragma once

#include "elf/instruction.h"
#include "probe/sites/user_functions.h"

struct placer {
    const struct object *object;
    const struct go_table *go; /* the object's, or NULL */
    struct decoder *decoder;   /* made when first needed */
    uint8_t code[ARCH_LONGEST_INSTRUCTION];
};

void placer_deinit(struct placer *placer);

/* Whether the function jumps back to `elf_address`, which a probe takes for a new call. */
bool placer_finds_loop(struct placer *placer, const struct user_function *function, uint64_t elf_address);

/*
 * With no offset that is the entry, or just past Go's stack check or a vector instruction. The stack pointer
 * and the arguments are then still as the caller left them.
 */
struct error *placer_place(struct placer *placer, const struct probe_spec *spec,
                           const struct user_function *function, uint64_t *elf_address);

/* The rest is in placement_ARCH.c: checks of machine code that need no decoder. */

/* Returns NULL, or what the first instruction is and what goes wrong when the kernel single-steps it. */
const char *stepping_hazard(struct bytes code);

bool stepping_is_nop(struct bytes code);

/* Returns the end of the last bytes that look like a jump to the start of `code`; or 0. */
size_t stepping_last_branch_to_start(struct bytes code);
