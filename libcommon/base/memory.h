/* The limit on all that targets can make us hold, whichever files and processes it comes from. */
#pragma once

#include "base/error.h"

enum {
    MEMORY_CHECK_INTERVAL = 1 << 20, /* in bytes that are taken; a check costs a few system calls */
};

/*
 * Whether `size` more bytes would leave this process within `ulimit -m` and `-v`, and within half of the
 * memory of the machine and of its cgroup.
 */
bool memory_has_room(uint64_t size);

/* For input that is kept as it is read, and has grown from `before` to `after` bytes. Fails with ENOMEM. */
struct error *memory_check_growth(uint64_t before, uint64_t after);
