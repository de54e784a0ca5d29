/* How to get from one frame's registers to its caller's. Every way of unwinding comes down to a rule. */
#pragma once

#include "base/arena.h"
#include "base/reader.h"
#include "base/vector.h"
#include "bpf/abi/count_tables.h"
#include "bpf/abi/stack_copy.h"

/* The copy of a thread's stack that was taken at an event. */
struct stack_memory {
    const struct stack_copy *copy;
    struct bytes bytes;
    bool read_past_limit; /* a read failed that a longer copy would have served */
    uint64_t missed;      /* the address of the last such read */
};

/* False if the word at `address` is not in the copy. */
bool stack_memory_read(struct stack_memory *memory, uint64_t address, uint64_t *word);

/* Bases of a formula, besides the registers. */
enum {
    BASE_CFA = REGISTER_COUNT, /* DWARF's canonical frame address: the stack pointer before the call */
    BASE_EXPRESSION,
    BASE_UNKNOWN,
};

struct expression;

/* A value: base plus offset or, if `load`, the word stored there. */
struct formula {
    uint8_t base;
    bool load;
    union {
        int64_t offset;
        const struct expression *expression;
    };
};

struct restore {
    uint32_t reg;
    struct formula value;
};

struct rule {
    bool is_root;   /* there is no caller */
    bool is_signal; /* the "caller" was interrupted, and may be on another stack */
    struct formula cfa;
    uint32_t
        restore_count; /* other registers keep their values, but for the stack pointer: it becomes the CFA */
    const struct restore *restores;
};

/* The registers of one frame, as far as unwinding has recovered them. */
struct machine_state {
    struct registers registers;
    uint64_t unknown; /* a bit for each register whose saved value could not be read */
};

static inline bool machine_state_get(const struct machine_state *state, uint64_t reg, uint64_t *value)
{
    if (reg >= REGISTER_COUNT || (state->unknown >> reg & 1))
        return false;
    *value = state->registers.value[reg];
    return true;
}

/* Returns a copy of `rule` and its restores in `arena`, or NULL. */
const struct rule *rule_copy(const struct rule *rule, struct arena *arena);

/* Returns how `rule` restores a register, or NULL if it does not. */
const struct formula *rule_restore(const struct rule *rule, uint32_t reg);

/* Removes the pointer authentication code (arm64) from a saved return address. */
uint64_t strip_pac(uint64_t word);

/* False if the caller's stack pointer or program counter cannot be recovered. */
bool rule_apply(const struct rule *rule, const struct machine_state *callee, struct stack_memory *memory,
                struct machine_state *caller);

/* One for each user frame of a stack: the rule that led to its caller. */
struct walk_step {
    uint64_t address;
    union walk_rule rule;
};

NAMED_VECTOR(walk_rules, struct walk_step);

/* Reduces a rule to what BPF can follow. The base is WALK_IMPOSSIBLE if the rule needs other registers, or an
 * expression. */
union walk_rule walk_rule_from(const struct rule *rule);
