/* A stream that does not block for ever on a reader who has stalled. */
#pragma once

#include <stdio.h>

/*
 * Returns a stream that writes to `fd` and closes it, or NULL. While `interrupt` is readable, a write that
 * makes no progress for a second fails with EINTR. After one failure, all writes fail in the same way.
 */
FILE *interruptible_open(int fd, int interrupt);
