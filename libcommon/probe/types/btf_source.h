/* What lies behind btf_types.h, for the files that need more of it. */
#pragma once

#include "base/map.h"
#include "probe/types/btf_index.h"
#include "probe/types/btf_types.h"

struct btf_source {
    struct type_source source; /* first, so that a pointer to it points to this */
    struct btf_catalog catalog;
    struct map types; /* by their reference */
    struct arena arena;
};

static inline struct btf_source *btf_source_of(struct type_source *source)
{
    return (struct btf_source *)source;
}

/* Returns the type `id`, which `from` mentions; or NULL if memory ran out. */
const struct type *btf_source_type(struct btf_source *types, struct btf_ref from, uint32_t id);

/* Whether types or functions can stand for each other. Pointees are compared only by name and size. */
bool btf_all_agree(const struct btf_catalog *catalog, const struct btf_refs *namesakes);
