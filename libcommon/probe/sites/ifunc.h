/*
 * Finds the implementation that an IFUNC's resolver picks. Calls go there, and never through the resolver.
 * A running process may have the answer in a relocated slot. Otherwise a child is asked.
 */
#pragma once

#include "probe/sites/user_files.h"

/* Both are ELF addresses. An error does not name the function. */
struct error *ifunc_resolve(int proc, const struct user_file *file, uint64_t resolver,
                            uint64_t *implementation);
