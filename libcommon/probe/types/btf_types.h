/* The kernel's types, from BTF. */
#pragma once

#include "probe/types/type.h"

struct kernel_function {
    uint32_t btf_id;
    const char *module; /* NULL if it is built in */
    uint32_t parameter_count;
};

/* Reads nothing until something is looked up. Types of loaded modules are found too.
 * NULL if memory ran out. */
struct type_source *btf_types_new(void);

/* Finds a function that BTF describes, unless namesakes disagree. `types` is from btf_types_new(). */
bool btf_types_find_function(struct type_source *types, const char *name, struct kernel_function *function);

/* The same as btf_types_new(), with `folder`, which must outlive it, in place of /sys/kernel/btf. */
struct type_source *btf_types_new_in(const char *folder);
