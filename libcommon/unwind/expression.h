/* DWARF expressions in CFI, as used for PLT stubs, realigned stacks, assembly and signal frames. */
#pragma once

#include <elfutils/libdw.h>

#include "unwind/rule.h"

struct expression {
    size_t count;
    const Dwarf_Op *operations;
};

/* Returns the expression in `arena`, or NULL. `with_cfa` pushes the CFA first, as register rules need. */
const struct expression *expression_decode(struct bytes code, bool with_cfa, struct arena *arena);

/* False on an unknown register, an unreadable word, a jump or a malformed expression. */
bool expression_evaluate(const struct expression *expression, const struct machine_state *state, uint64_t cfa,
                         struct stack_memory *memory, uint64_t *result);
