/* What this architecture's calling convention says about stacks, for code that has no unwind data. */
#pragma once

#include "elf/module.h"
#include "elf/object.h"
#include "unwind/rule.h"

/* For a function that has put nothing on the stack. */
extern const struct rule frameless_rule;

/* For a function that has set up a frame pointer,
 * and has the record that it points to at the top of its frame. */
extern const struct rule frame_pointer_rule;

/* For the stub that a signal handler returns to. */
extern const struct rule signal_return_rule;

/* Whether a function whose body has this rule sets the frame pointer, as far as a rule tells. */
bool keeps_frame_pointer(const struct rule *rule);

/* Whether that stub starts at `elf_address`. */
bool is_signal_return(const struct object *program, uint64_t elf_address);

/* Finds the target of the direct call that ends at `elf_address`. */
bool direct_call_target(const struct object *program, uint64_t elf_address, uint64_t *target);

/* Finds the rule for a frame in a special mapping. */
bool kernel_code_rule(const struct frame *frame, struct rule *rule);

/*
 * The kernel may turn a probed nop into a call to [uprobes-trampoline], which takes stack that the file's
 * unwind data knows nothing of. These return how much: for the frame that the trampoline returns to, ...
 */
uint64_t stack_taken_after_probed_nop(const struct frame *frame);

/* ... and for one that was interrupted anywhere, which is nearly always 0. */
uint64_t stack_taken_in_probed_nop(const struct frame *frame, struct stack_memory memory, uint64_t sp);

#if ARCH_HAS_LINK_REGISTER
/*
 * A link register gives a good caller even to a rule that is wrong about the stack pointer, and stale ones
 * follow. So the places whose unwind data is missing or wrong are known by their code. Returns NULL for any
 * other.
 */
const struct rule *corrected_rule(const struct object *program, uint64_t elf_address);

/* Whether this is between a system call and a branch on its result being 0,
 * as a new thread's first steps are. */
bool may_start_thread(const struct object *program, uint64_t elf_address);

/* Whether the thread that is there is the new one, and not its maker. */
bool is_new_thread(const struct registers *registers);
#endif
