/* What a uprobe's place needs to be known about the machine code there, short of decoding it. */
#pragma once

#include "base/reader.h"

/* Says what the first instruction is, and what goes wrong when the kernel single-steps it; or returns NULL.
 */
const char *stepping_hazard(struct bytes code);

bool stepping_is_nop(struct bytes code);

/* Returns the end of the last bytes that would jump to the start of `code` if they were an instruction; or 0.
 */
size_t stepping_last_branch_to_start(struct bytes code);
