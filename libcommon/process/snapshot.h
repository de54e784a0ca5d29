/* The code that a running process has now, from /proc. One that is gone has none. */
#pragma once

#include "process/address_space.h"
#include "process/module_cache.h"

/*
 * Code that a process has copied out of its file into anonymous memory at the same address, to have it on
 * huge pages. Only the bytes can show that it is still that file's.
 */

/* Whether the thread's memory holds the code that `mapping` would. */
bool text_copy_check(uint32_t tid, const struct mapping *mapping);

/* Appends its mappings. A copy of a file's code, as in text_copy.h, comes before the memory that holds it. */
struct error *snapshot_take(int proc, struct module_cache *modules, uint32_t pid, struct mappings *mappings);

/* Appends only those copies, in order of address. */
struct error *snapshot_text_copies(int proc, struct module_cache *modules, uint32_t pid,
                                   struct mappings *mappings);
