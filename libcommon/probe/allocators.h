/* Finds the allocators that the targets use, and plans the probes that bpf/memleak.bpf.c wants on them. */
#pragma once

#include "probe/plan.h"

/*
 * Adds sites in `library` or, if that is NULL, in each of the targets' files that defines malloc(): which one
 * a call reaches is then the loader's business. `prefix` is what the functions' names start with.
 */
struct error *plan_add_allocators(struct plan *plan, const char *library, const char *prefix);
