/* The code that a running process has now, from /proc. One that is gone has none. */
#pragma once

#include "process/address_space.h"
#include "process/module_cache.h"

/*
 * Whether the thread's memory holds the code that `mapping` would. This recognizes a text copy: code that a
 * process has copied from its file into anonymous memory at the same address, to have it on huge pages.
 */
bool text_copy_check(uint32_t tid, const struct mapping *mapping);

/* Appends the process's mappings. A text copy comes before the anonymous mapping that holds it. */
struct error *snapshot_take(int proc, struct module_cache *modules, uint32_t pid, struct mappings *mappings);

/* Appends only the text copies, in order of address. */
struct error *snapshot_text_copies(int proc, struct module_cache *modules, uint32_t pid,
                                   struct mappings *mappings);
