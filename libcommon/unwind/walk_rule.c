#include "unwind/walk_rule.h"

static bool is_slot_within(const struct formula *formula, int64_t reach)
{
    return formula->base == BASE_CFA && formula->load && formula->offset < 0 && formula->offset >= -reach;
}

union walk_rule walk_rule_from(const struct rule *rule)
{
    const struct formula *cfa = &rule->cfa;
    union walk_rule result = {.fp_offset = FP_UNCHANGED};

    if (rule->is_root)
        return (union walk_rule){.base = WALK_ROOT};
    if (rule->is_signal || (cfa->base != REGISTER_SP && cfa->base != REGISTER_FP) || cfa->load ||
        cfa->offset != (int32_t)cfa->offset)
        return (union walk_rule){0};

    result.cfa_offset = (int32_t)cfa->offset;
    for (uint32_t i = 0; i < rule->restore_count; i++) {
        const struct formula *value = &rule->restores[i].value;
        const uint32_t reg = rule->restores[i].reg;

        if (reg == REGISTER_SP && (value->base != BASE_CFA || value->load || value->offset))
            return (union walk_rule){0};
        if (reg == REGISTER_FP)
            result.fp_offset = (int16_t)(is_slot_within(value, INT16_MAX) ? value->offset : FP_UNKNOWN);
        if (reg == REGISTER_PC && is_slot_within(value, INT8_MAX)) {
            result.return_offset = (int8_t)value->offset;
            result.base = cfa->base == REGISTER_SP ? WALK_FROM_SP : WALK_FROM_FP;
        }
    }
    return result;
}
