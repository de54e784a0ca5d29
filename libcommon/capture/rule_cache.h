/* The user-space half of bpf/lib/rule_walk.h: teaches BPF the steps that the unwinder has taken. */
#pragma once

#include "bpf/abi/records.h"
#include "unwind/walk_rule.h"

/*
 * `steps` has one for each native user frame, if those were unwound from the record's copy; else none.
 * Returns the key that BPF will give such events from now on, or 0 if it cannot follow all of the steps.
 */
uint64_t rule_cache_teach(struct rule_bucket *buckets, const struct stack_record *record,
                          const struct walk_rules *steps);
