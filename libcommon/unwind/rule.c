#include "unwind/rule.h"

#include <sys/auxv.h>

#include "unwind/expression.h"

/* An address further than this past the end of the copy is garbage rather than more stack. */
#define LARGEST_LIKELY_FRAME (UINT64_C(1) << 30)

static bool was_left_out(const struct stack_copy *copy, uint64_t address)
{
    for (size_t i = 0; i < MIN(copy->gap_count, MAX_LARGE_FRAMES); i++)
        if (address - copy->gaps[i].address < copy->gaps[i].size)
            return true;
    return copy->limit && address - copy->limit < LARGEST_LIKELY_FRAME;
}

static bool read_from_any_span(struct stack_memory *memory, uint64_t address, uint64_t *word)
{
    const struct stack_copy *copy = memory->copy;
    uint64_t position = 0;

    for (size_t i = 0; i < MIN(copy->span_count, MAX_STACK_SPANS); position += copy->spans[i++].size) {
        const uint64_t within = address - copy->spans[i].address;

        if (within < copy->spans[i].size && copy->spans[i].size - within >= sizeof(*word)) {
            struct reader reader = reader_at(memory->bytes, position + within);

            reader_copy(&reader, word, sizeof(*word));
            return !reader.failed;
        }
    }
    if (was_left_out(copy, address + sizeof(*word) - 1)) {
        memory->read_past_limit = true;
        memory->missed = address;
    }
    return false;
}

/* Nearly every stack is one span, and a step reads up to seven words of it. */
static inline bool read_word(struct stack_memory *memory, uint64_t address, uint64_t *word)
{
    const struct stack_copy *copy = memory->copy;
    const uint64_t position = address - copy->spans[0].address,
                   size = copy->span_count ? MIN(copy->spans[0].size, memory->bytes.size) : 0;

    if (position >= size || size - position < sizeof(*word))
        return read_from_any_span(memory, address, word);
    memcpy(word, memory->bytes.data + position, sizeof(*word));
    return true;
}

bool stack_memory_read(struct stack_memory *memory, uint64_t address, uint64_t *word)
{
    return read_word(memory, address, word);
}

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

uint64_t strip_pac(uint64_t word)
{
    /* AT_RANDOM points into our main stack, which shows how wide user addresses are. */
    return ARCH_HAS_LINK_REGISTER ? arch_strip_signature(word, getauxval(AT_RANDOM)) : word;
}

static inline bool evaluate(const struct formula *formula, const struct machine_state *state, uint64_t cfa,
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
    return !formula->load || read_word(memory, *value, value);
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
    caller->registers.value[REGISTER_PC] = strip_pac(caller->registers.value[REGISTER_PC]);
    return !(caller->unknown & essential);
}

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
