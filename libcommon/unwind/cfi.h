/* Rules from DWARF call-frame information, in .eh_frame or .debug_frame. libdw runs the CFI programs. */
#pragma once

#include <elfutils/libdw.h>

#include "unwind/rule.h"

/* Returns the rule for `elf_address`, in `arena`; NULL if `cfi` is NULL or does not cover it. */
const struct rule *cfi_rule(Dwarf_CFI *cfi, uint64_t elf_address, struct arena *arena);
