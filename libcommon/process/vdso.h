/* The vDSO: a library that the kernel maps into every process, and that is in no file. */
#pragma once

#include "elf/object.h"

/* Returns a copy of our own vDSO, or NULL. */
struct object *vdso_open(void);
