/* Checks of the machine code under a uprobe that need no decoder. */
#pragma once

#include "base/reader.h"

/* Returns NULL, or what the first instruction is and what goes wrong when the kernel single-steps it. */
const char *stepping_hazard(struct bytes code);

bool stepping_is_nop(struct bytes code);

/* Returns the end of the last bytes that look like a jump to the start of `code`; or 0. */
size_t stepping_last_branch_to_start(struct bytes code);
