/* Keeps what a long option could be cut short to, when a newer one starts the same. */
#pragma once

#include <argp.h>

#include "base/arena.h"

/*
 * Returns a copy of `group`, one of the NULL-terminated `all`, with a hidden alias for each abbreviation that
 * only newer options would make ambiguous. NULL if memory ran out.
 */
const struct argp *abbreviations_keep(const struct argp *group, const struct argp *const *all,
                                      struct arena *arena);
