/* The code that the kernel itself puts in a process: its "special mappings", such as [vdso]. */
#pragma once

#include "elf/module.h"
#include "elf/object.h"

/* Returns the module, without an object, for a name in /proc/PID/maps or a perf record; or NULL. */
const struct module *special_mapping_named(const char *name);

/* The same for the vsyscall page, which every process has at a fixed address, `start`, with no record. */
const struct module *special_mapping_at(uint64_t address, uint64_t *start);

/* Returns a copy of our own vDSO, which is in no file; or NULL. */
struct object *vdso_open(void);
