/* When a process has the name that --comm gives. BPF asks as names change, and user space at the start. */
#pragma once

#include <stdbool.h>

enum {
    MAX_TARGET_NAMES = 16,
    FILE_NAME_SIZE = 256,  /* NAME_MAX, and a NUL */
    KEPT_NAME_LENGTH = 15, /* the kernel keeps no more of a task's name */
};

/*
 * `name` may go on as a title does: "gunicorn: master". `may_be_cut` says that it is only what the kernel
 * keeps. A `wanted` of just that length may have been cut too, by `ps`.
 */
static inline bool name_matches(const volatile char *wanted, const char *name, bool may_be_cut)
{
    for (int i = 0; i < FILE_NAME_SIZE; i++) {
        if (!wanted[i])
            return !name[i] || name[i] == ':' || name[i] == ' ' || i == KEPT_NAME_LENGTH;
        if (wanted[i] != name[i])
            return may_be_cut && i == KEPT_NAME_LENGTH && !name[i];
    }
    return false;
}
