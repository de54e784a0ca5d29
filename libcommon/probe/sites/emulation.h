/*
 * Moves uprobes from a function's first instruction to the first that the kernel emulates. Any other is
 * single-stepped, which takes a second trap and makes a hit three times as dear.
 *
 * A probe moves only over instructions that cannot fault, write no memory, and write no register that it or
 * the unwinder reads; and only if nothing jumps in among them. BPF then undoes the move, so that all the
 * rest sees a hit at the entry.
 */
#pragma once

#include "elf/instruction.h"
#include "probe/plan.h"

/*
 * Sets `skipped` in the plan's sites, once it is complete. Unless `reads_by_bytecode`, the tool's BPF is
 * taken to read the stack pointer and every argument.
 */
struct error *emulation_move_probes(struct plan *plan, bool reads_by_bytecode);

/* Whether the kernel emulates the instruction that the site's breakpoint is on. */
bool emulation_covers(const struct user_site *site);

/* The rest is in emulation_ARCH.c. */

/* Whether every kernel since Linux 6.1 emulates the first instruction. */
bool instruction_is_emulated(struct bytes code);

/* What an instruction changes, apart from the flags. */
struct instruction_effect {
    uint32_t written; /* a bit for each register, by its DWARF number */
    uint32_t lowered; /* bytes by which it moves the stack pointer down, which is then not in `written` */
};

/* False unless the first instruction is known to do no more than that, and cannot fault. */
bool instruction_is_skippable(struct bytes code, struct instruction_effect *effect);

/* Returns the registers that a function may write without saving them, and that no unwinder reads. */
uint32_t scratch_registers(void);

/*
 * Finds the next bytes of `code`, from `*at` on, that look like a direct jump or call: one of the short ones,
 * or one of the others. Gives its target as an offset into `code`, and moves `*at` on.
 */
bool next_possible_jump(struct bytes code, bool is_short, size_t *at, int64_t *target);

/* Two functions that do nothing, to time a hit on. The first starts with an emulated instruction. */
struct bytes trial_function(bool is_emulated);
