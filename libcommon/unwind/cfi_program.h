/* Runs one function's call-frame instructions. */
#pragma once

#include "dwarf/call_frame.h"
#include "unwind/rule.h"

/* Returns the rule that they give for `elf_address`, in `arena`; NULL if they make no sense. */
const struct rule *cfi_program_rule(const struct frame_section *section, const struct fde *entry,
                                    uint64_t elf_address, struct arena *arena);
