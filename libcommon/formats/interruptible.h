/* A stream whose reader can neither hold up a run nor, by stalling, keep it from ending. */
#pragma once

#include <stdio.h>

#include "base/vector.h"

struct interruptible {
    int fd;
    int interrupt;  /* while this is readable, a write that makes no progress for a second fails with EINTR */
    bool may_defer; /* what the reader is not ready for goes to the backlog, if there is memory */
    bool can_block;
    int failure; /* an errno; after one, all writes fail in the same way */
    VECTOR(char) backlog;
    size_t sent; /* of the backlog */
};

/* Returns a stream that writes to the sink's `fd` and closes it, or NULL. The sink must not move. */
FILE *interruptible_open(struct interruptible *sink);

/* Writes the backlog: all of it or, with `may_defer`, what the reader is ready for. */
void interruptible_drain(struct interruptible *sink);
