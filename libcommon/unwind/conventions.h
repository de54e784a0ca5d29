/* What this architecture's calling convention says about stacks, for code that has no unwind data. */
#pragma once

#include "object/object.h"
#include "unwind/rule.h"

/* For a function that has put nothing on the stack. */
extern const struct rule bare_function_rule;

/* For a function that has set up a frame pointer, and has the record that it points to at the top of its
 * frame. */
extern const struct rule frame_pointer_rule;

/* For the stub that a signal handler returns to. */
extern const struct rule signal_return_rule;

/* Whether a function whose body has this rule sets the frame pointer, as far as a rule tells. */
bool keeps_frame_pointer(const struct rule *rule);

/* Whether that stub starts at `elf_address`. */
bool is_signal_return(const struct object *program, uint64_t elf_address);

/* Whether a call instruction may end at `elf_address`. If not, it is no return address. */
bool follows_call(const struct object *program, uint64_t elf_address);

/* Finds the target of the direct call that ends at `elf_address`. */
bool direct_call_target(const struct object *program, uint64_t elf_address, uint64_t *target);
