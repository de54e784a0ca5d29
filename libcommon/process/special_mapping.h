/* The code that the kernel itself puts in a process: its "special mappings", such as [vdso]. */
#pragma once

#include "elf/module.h"
#include "elf/object.h"

/*
 * Returns the module for a name in /proc/PID/maps or in a perf record, or NULL if that is no special mapping.
 * It has no object: for the vDSO's, see vdso.h.
 */
const struct module *special_mapping_named(const char *name);

/* The same for the page that every process has at a fixed address, `start`, with no record of it. */
const struct module *special_mapping_at(uint64_t address, uint64_t *start);

/* The vDSO: a library that the kernel maps into every process, and that is in no file. */

/* Returns a copy of our own vDSO, or NULL. */
struct object *vdso_open(void);
