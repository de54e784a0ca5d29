/* Decides at which instruction of a function a probe goes, and refuses one that could harm the program. */
#pragma once

#include "elf/instruction.h"
#include "probe/sites/user_functions.h"

struct placer {
    const struct object *object;
    const struct go_table *go; /* the object's, or NULL */
    struct decoder *decoder;   /* made when first needed */
};

void placer_deinit(struct placer *placer);

/* Whether the function jumps back to the place that it was given, which a probe takes for a new call. */
bool placer_finds_loop(struct placer *placer, const struct user_function *function, uint64_t elf_address);

/*
 * With no offset the place is the entry, or just past it where that is safer or truer. The stack pointer and
 * the arguments are then still as the caller left them.
 */
struct error *placer_place(struct placer *placer, const struct probe_spec *spec,
                           const struct user_function *function, uint64_t *elf_address);
