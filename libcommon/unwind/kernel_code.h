/* What the kernel's own code in a process does to the stack. It has no unwind data. */
#pragma once

#include "elf/module.h"
#include "unwind/rule.h"

/* Finds the rule for a frame in a special mapping. */
bool kernel_code_rule(const struct frame *frame, struct rule *rule);

/*
 * The kernel may turn a probed nop into a call to [uprobes-trampoline], which takes stack that the file's
 * unwind data knows nothing of. These return how much: for the frame that the trampoline returns to, ...
 */
uint64_t stack_taken_after_probed_nop(const struct frame *frame);

/* ... and for one that was interrupted anywhere, which is nearly always 0. */
uint64_t stack_taken_in_probed_nop(const struct frame *frame, struct stack_memory memory, uint64_t sp);
