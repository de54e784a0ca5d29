/* The limit on all that targets can make us hold, whichever files and processes it comes from. */
#pragma once

#include "base/macros.h"

/*
 * Whether `size` more bytes would leave this process within `ulimit -m`, and within half of the memory of the
 * machine and of its cgroup.
 */
bool memory_has_room(uint64_t size);
