#include "unwind/rule.h"

#include <sys/auxv.h>

#include "unwind/expression.h"

const struct rule *rule_copy(const struct rule *rule, struct arena *arena)
{
    struct rule *copy = arena_copy(arena, rule, sizeof(*rule));

    if (copy)
        copy->restores = arena_copy(arena, rule->restores, rule->restore_count * sizeof(*rule->restores));
    return copy && copy->restores ? copy : NULL;
}

const struct formula *rule_restore(const struct rule *rule, uint32_t reg)
{
    for (uint32_t i = 0; i < rule->restore_count; i++)
        if (rule->restores[i].reg == reg)
            return &rule->restores[i].value;
    return NULL;
}

uint64_t strip_signature(uint64_t word)
{
    /* The random bytes are on our main stack. */
    return ARCH_HAS_LINK_REGISTER ? arch_strip_signature(word, getauxval(AT_RANDOM)) : word;
}

static bool evaluate(const struct formula *formula, const struct machine_state *state, uint64_t cfa,
                     struct stack_memory *memory, uint64_t *value)
{
    if (formula->base == BASE_EXPRESSION) {
        if (!expression_evaluate(formula->expression, state, cfa, memory, value))
            return false;
    } else {
        *value = cfa;
        if (formula->base != BASE_CFA && !machine_state_get(state, formula->base, value))
            return false;
        *value += (uint64_t)formula->offset;
    }
    return !formula->load || stack_memory_read(memory, *value, value);
}

bool rule_apply(const struct rule *rule, const struct machine_state *callee, struct stack_memory *memory,
                struct machine_state *caller)
{
    const uint64_t essential = 1ULL << REGISTER_SP | 1ULL << REGISTER_PC;
    uint64_t cfa;

    if (!evaluate(&rule->cfa, callee, 0, memory, &cfa))
        return false;
    *caller = *callee;
    caller->registers.value[REGISTER_SP] = cfa;
    caller->unknown &= ~(1ULL << REGISTER_SP);
    /* A link register is lost by the call. */
    caller->unknown |= 1ULL << REGISTER_PC | 1ULL << REGISTER_RETURN;
    for (uint32_t i = 0; i < rule->restore_count; i++) {
        const struct restore *restore = &rule->restores[i];
        uint64_t value = 0;

        if (evaluate(&restore->value, callee, cfa, memory, &value))
            caller->unknown &= ~(1ULL << restore->reg);
        else
            caller->unknown |= 1ULL << restore->reg;
        caller->registers.value[restore->reg] = value;
    }
    caller->registers.value[REGISTER_PC] = strip_signature(caller->registers.value[REGISTER_PC]);
    return !(caller->unknown & essential);
}
