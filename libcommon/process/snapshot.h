/* The code that a running process has now, from /proc. One that is gone has none. */
#pragma once

#include "process/module_cache.h"

/* Appends its mappings. A copy of a file's code, as in text_copy.h, comes before the memory that holds it. */
struct error *snapshot_take(int proc, struct module_cache *modules, uint32_t pid, struct mappings *mappings);

/* Appends only those copies, in order of address. */
struct error *snapshot_text_copies(int proc, struct module_cache *modules, uint32_t pid,
                                   struct mappings *mappings);
