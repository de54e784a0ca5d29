/* Architecture-specific rules for code without unwind data: from the calling convention, and for the code
 * that the kernel maps into a process. */
#pragma once

#include "elf/instruction.h"
#include "elf/module.h"
#include "elf/object.h"
#include "unwind/rule.h"

/* For a function that has put nothing on the stack. */
extern const struct rule frameless_rule;

/* For a function that has set up a frame pointer, and has its frame record at the top of its frame. */
extern const struct rule frame_pointer_rule;

/* For the stub that a signal handler returns to. */
extern const struct rule signal_return_rule;

/* Whether a function whose body has this rule sets the frame pointer, as far as the rule shows. */
bool keeps_frame_pointer(const struct rule *rule);

/* If so, `record_offset` becomes the distance from the stack pointer after it up to the frame record. */
bool last_prologue_sets_frame_pointer(struct decoder *decoder, struct bytes code, int64_t *record_offset);

/* Whether `elf_address` is in the sigreturn stub. */
bool is_signal_return(const struct object *program, uint64_t elf_address);

/* Whether it is where a coroutine returns to, though by its code that function might return too. */
bool ends_coroutine(const struct object *program, uint64_t elf_address);

/* Finds the target of the direct call that ends at `elf_address`. */
bool direct_call_target(const struct object *program, uint64_t elf_address, uint64_t *target);

/* Finds the rule for a frame in a special mapping. */
bool kernel_code_rule(const struct frame *frame, struct rule *rule);

/*
 * The kernel may turn a probed nop into a call to [uprobes-trampoline], which takes stack that the file's
 * unwind data knows nothing of. Returns how many bytes, for the frame that the trampoline returns to.
 */
uint64_t stack_taken_after_probed_nop(const struct frame *frame);

/* The same for a frame that was interrupted at any instruction. Nearly always 0. */
uint64_t stack_taken_in_probed_nop(const struct frame *frame, struct stack_memory memory, uint64_t sp);

#if ARCH_HAS_LINK_REGISTER
/*
 * With a link register, a rule with a wrong stack pointer still finds the right caller, and then stale
 * frames. So code whose unwind data is known to be missing or wrong is recognized by its instructions.
 * Returns NULL for any other code.
 */
const struct rule *corrected_rule(const struct object *program, uint64_t elf_address);

/* Whether this lies between a system call and the test of its result for 0, as after clone(). */
bool may_start_thread(const struct object *program, uint64_t elf_address);

/* For a thread at such an address: whether it is the child of clone(), and not the parent. */
bool is_new_thread(const struct registers *registers);
#endif
