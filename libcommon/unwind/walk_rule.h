/* Reduces a rule to what BPF can follow. */
#pragma once

#include "base/vector.h"
#include "bpf/count_tables.h"
#include "unwind/rule.h"

/* One for each user frame of a stack: how it was left. */
NAMED_VECTOR(walk_rules, union walk_rule);

/* Its base is WALK_IMPOSSIBLE if the rule needs other registers, or an expression. */
union walk_rule walk_rule_from(const struct rule *rule);
