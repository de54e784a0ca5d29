/*
 * Finds the implementation that an IFUNC's resolver picks. Calls go there, and never through the resolver.
 *
 * A running process has the answer in a relocated slot. Otherwise the resolver has to be run. That is the
 * target's code, so it runs in a child with no privileges, no open files and little time.
 */
#pragma once

#include "probe/user_files.h"

/* Both are ELF addresses. An error says only why, for the caller to add to. */
struct error *ifunc_resolve(int proc, const struct user_file *file, uint64_t resolver,
                            uint64_t *implementation);
