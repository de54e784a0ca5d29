/* The root directories of containers, held open so that their debug files can be found after they have ended.
 */
#pragma once

#include "base/vector.h"

struct root {
    uint64_t identity;
    int fd;
    size_t holders;
};

/* All zeros is an empty set. */
struct roots {
    VECTOR(struct root) held;
};

void roots_deinit(struct roots *roots);

/* Returns the root directory of a thread, which the set owns; -1 if it is ours or cannot be had. */
int roots_hold(struct roots *roots, int proc, uint32_t tid);

/* Undoes one roots_hold() that returned `fd`. */
void roots_release(struct roots *roots, int fd);
