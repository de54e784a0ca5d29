#include "unwind/cfi.h"

#include <dwarf.h>

#include "base/cleanup.h"
#include "unwind/expression.h"

/* libdw gives every rule as an expression. Nearly all are a base and an offset, and are turned back into
 * that. */
static struct formula to_formula(const Dwarf_Op *ops, size_t count, bool load, struct arena *arena)
{
    if (count > 1 && ops[count - 1].atom == DW_OP_stack_value) {
        load = false;
        count--;
    }
    if (count == 1 && ops[0].atom == DW_OP_regx && ops[0].number < REGISTER_COUNT)
        return (struct formula){.base = (uint8_t)ops[0].number};
    if (count == 1 && ops[0].atom == DW_OP_bregx && ops[0].number < REGISTER_COUNT)
        return (struct formula){
            .base = (uint8_t)ops[0].number, .load = load, .offset = (int64_t)ops[0].number2};
    if (count == 1 && ops[0].atom == DW_OP_call_frame_cfa)
        return (struct formula){.base = BASE_CFA, .load = load};
    if (count == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst)
        return (struct formula){.base = BASE_CFA, .load = load, .offset = (int64_t)ops[1].number};

    const struct expression expression = {count, arena_copy(arena, ops, count * sizeof(*ops))};
    const struct expression *kept =
        expression.operations ? arena_copy(arena, &expression, sizeof(expression)) : NULL;
    return (struct formula){.base = kept ? BASE_EXPRESSION : BASE_UNKNOWN, .load = load, .expression = kept};
}

const struct rule *cfi_rule(Dwarf_CFI *cfi, uint64_t elf_address, struct arena *arena)
{
    AUTO_FREE Dwarf_Frame *frame = NULL;
    struct restore restores[REGISTER_COUNT];
    struct rule rule = {.restores = restores};
    Dwarf_Op *ops, room[3];
    size_t count;

    if (!cfi || dwarf_cfi_addrframe(cfi, elf_address, &frame) || dwarf_frame_cfa(frame, &ops, &count) ||
        !count)
        return NULL;
    rule.cfa = to_formula(ops, count, false, arena);

    const int return_column = dwarf_frame_info(frame, NULL, NULL, &rule.is_signal);
    for (uint32_t reg = 0; reg < REGISTER_COUNT; reg++) {
        if (dwarf_frame_register(frame, reg == REGISTER_PC ? return_column : (int)reg, room, &ops, &count))
            return NULL;
        /*
         * No operations means "undefined" if `ops` is set, else "unchanged". Only for the return address does
         * that matter: libdw also calls %rbx undefined wherever a function leaves it alone.
         */
        if (count)
            restores[rule.restore_count++] = (struct restore){reg, to_formula(ops, count, true, arena)};
        else if (reg == REGISTER_PC)
            rule.is_root = ops;
    }
    return rule_copy(&rule, arena);
}
