/* The limit on all that targets can make us hold, whichever files and processes it comes from. */
#pragma once

#include "base/macros.h"

/* Whether `size` more bytes would leave this process within half of the machine's memory, and `ulimit -m`. */
bool memory_has_room(uint64_t size);
