/* What the kernel's own code in a process does to the stack. It has no unwind data. */
#pragma once

#include "object/module.h"
#include "unwind/rule.h"

/* Finds the rule for a frame in a special mapping. */
bool kernel_code_rule(const struct frame *frame, struct rule *rule);

/*
 * The kernel may turn a probed nop into a call to [uprobes-trampoline], and move the stack pointer for it.
 * Returns by how much, for a frame that is at the end of such a nop if `at_end`, or else inside one; or 0.
 */
uint64_t stack_taken_by_probed_nop(const struct frame *frame, bool at_end);
