/* What BPF tells user space of code that mremap() has moved or grown. */
#pragma once

#include <linux/types.h>

enum {
    MAX_CODE_MOVES = 1024, /* that wait to be read */
};

#define SAME_PAGE_AS_SOURCE (~0ULL)

/* From `time` on, the addresses from `start` to `end` hold the file, or anonymous memory, that was at
 * `source`. */
struct code_move {
    __u64 time;
    __u64 pid;
    __u64 source; /* 0 if not known */
    __u64 start;
    __u64 end;
    __u64 file_page; /* at `start`; or SAME_PAGE_AS_SOURCE */
};
