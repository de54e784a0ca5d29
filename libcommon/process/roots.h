/* The root folders of containers, held open so that their debug files can be found after they have ended. */
#pragma once

#include "base/map.h"

/* All zeros is an empty set. */
struct roots {
    struct map by_identity;
};

void roots_deinit(struct roots *roots);

/* Returns the root folder of a thread, which the set owns; -1 if it is ours or cannot be had. */
int roots_hold(struct roots *roots, int proc, uint32_t tid);
