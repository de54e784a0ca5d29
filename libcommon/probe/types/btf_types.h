/* The kernel's types, from BTF. */
#pragma once

#include "base/map.h"
#include "probe/types/btf_index.h"
#include "probe/types/type.h"

struct kernel_function {
    uint32_t btf_id;
    const char *module; /* NULL if it is built in */
    uint32_t parameter_count;
};

/* Reads nothing until something is looked up. Covers loaded modules too. NULL if memory ran out. */
struct type_source *btf_types_new(void);

/* Finds a function that BTF describes, unless several of that name differ. */
bool btf_types_find_function(struct type_source *types, const char *name, struct kernel_function *function);

/* The same as btf_types_new(), with `directory`, which must outlive it, in place of /sys/kernel/btf. */
struct type_source *btf_types_new_in(const char *directory);

/* What btf_types_new() makes, for the code that reads prototypes. */
struct btf_source {
    struct type_source source; /* first, so that a pointer to it points to this */
    struct btf_index index;
    struct map types; /* by their reference */
    struct arena arena;
};

static inline struct btf_source *btf_source_of(struct type_source *source)
{
    return (struct btf_source *)source;
}

/* Returns the type `id`, which `from` mentions; or NULL if memory ran out. */
const struct type *btf_source_type(struct btf_source *types, struct btf_ref from, uint32_t id);
