#include "unwind/walk_rule.h"

/*
 * Returns the offset from the CFA at which a value is saved, or 0 if that is not within `reach` below it. A
 * rule that was read from the code counts its slots from the CFA's register instead.
 */
static int64_t slot_of(const struct formula *value, const struct formula *cfa, int64_t reach)
{
    if (!value->load || (value->base != BASE_CFA && value->base != cfa->base))
        return 0;

    const int64_t origin = value->base == BASE_CFA ? 0 : cfa->offset;
    return value->offset < origin && value->offset >= origin - reach ? value->offset - origin : 0;
}

/* A function saves its link register near the bottom of its frame, however large that is. */
static bool place_return_address(const struct formula *value, const struct formula *cfa, int8_t *offset)
{
    if (!ARCH_HAS_LINK_REGISTER)
        return (*offset = (int8_t)slot_of(value, cfa, INT8_MAX));
    if (value->base == REGISTER_RETURN && !value->load && !value->offset)
        return (*offset = RETURN_IN_LINK);

    const int64_t slot = slot_of(value, cfa, INT32_MAX), from_base = slot + cfa->offset;
    *offset = (int8_t)(from_base / (int64_t)sizeof(uint64_t));
    return slot && *offset != RETURN_IN_LINK && *offset * (int64_t)sizeof(uint64_t) == from_base;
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
            result.fp_offset = (int16_t)(slot_of(value, cfa, INT16_MAX) ?: FP_UNKNOWN);
        if (reg == REGISTER_PC && place_return_address(value, cfa, &result.return_offset))
            result.base = cfa->base == REGISTER_SP ? WALK_FROM_SP : WALK_FROM_FP;
    }
    return result;
}
