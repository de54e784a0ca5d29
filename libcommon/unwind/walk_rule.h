/* Reduces a rule to what BPF can follow. */
#pragma once

#include "base/vector.h"
#include "bpf/abi/count_tables.h"
#include "unwind/rule.h"

/* One for each user frame of a stack: how it was left. */
struct walk_step {
    uint64_t address;
    union walk_rule rule;
};

NAMED_VECTOR(walk_rules, struct walk_step);

/* Its base is WALK_IMPOSSIBLE if the rule needs other registers, or an expression. */
union walk_rule walk_rule_from(const struct rule *rule);
