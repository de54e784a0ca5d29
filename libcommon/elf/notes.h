/* The records of a note section or segment. */
#pragma once

#include "base/reader.h"

/* Moves past the next note with that owner and type, and finds its contents. False if there is none. */
bool notes_find_next(struct reader *notes, uint64_t alignment, const char *owner, uint32_t type,
                     struct bytes *contents);
