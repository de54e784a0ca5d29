/* The release of Go that a program was built with, from its build information. */
#pragma once

#include "elf/object.h"

struct go_version {
    char text[64];  /* as in "go1.19.8"; not yet safe to print */
    uint32_t minor; /* 19 for that; 0 if it is no release of Go 1 */
};

/* All zeros if the file does not say. */
struct go_version go_version_of(const struct object *object);
