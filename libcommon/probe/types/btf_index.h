/* The BTF of the kernel and of its modules, read when first needed and searched by name. */
#pragma once

#include <bpf/btf.h>

#include "base/arena.h"
#include "base/vector.h"

struct btf_unit {
    struct btf *btf;
    const char *module; /* NULL for vmlinux, which is the first unit */
    uint32_t first_id;  /* lower ones are vmlinux's */
    uint32_t bucket_count;
    uint32_t *buckets; /* by the hash of a name: an id, or 0 */
    uint32_t *chain;   /* by id - first_id: the next id in its bucket */
};

/* Start with only `directory` set. */
struct btf_index {
    const char *directory;
    VECTOR(struct btf_unit) units;
    bool tried_vmlinux, tried_modules;
    struct arena arena;
};

void btf_index_deinit(struct btf_index *index);

/* A type as one unit sees it. Id 0 is void, and also stands for none. */
struct btf_ref {
    uint32_t unit;
    uint32_t id;
};

/* These take a reference that came from the index. A bad id is void. */
const struct btf_type *btf_index_type(const struct btf_index *index, struct btf_ref ref);
const char *btf_index_string(const struct btf_index *index, struct btf_ref ref, uint32_t offset);

/* Returns the type `id`, which `from` mentions, without its typedefs and qualifiers. */
struct btf_ref btf_index_follow(const struct btf_index *index, struct btf_ref from, uint32_t id);

static inline struct btf_ref btf_index_prototype(const struct btf_index *index, struct btf_ref function)
{
    return btf_index_follow(index, function, btf_index_type(index, function)->type);
}

/* Reads vmlinux, and the modules `with_modules`, unless that was done. Returns the number of units. */
size_t btf_index_load(struct btf_index *index, bool with_modules);

NAMED_VECTOR(btf_refs, struct btf_ref);

/*
 * Appends each type with that name and one of `kinds`, a set of 1 << BTF_KIND_*: vmlinux's if it has any, or
 * else those of the modules. The modules are read for this only if `may_load_modules`.
 */
void btf_index_find(struct btf_index *index, uint32_t kinds, const char *name, bool may_load_modules,
                    struct btf_refs *found);

/*
 * Static functions and private structs can share a name, and BTF does not say which is which. That is
 * harmless if they are alike, which this checks. Pointees are compared only by name and size.
 */
bool btf_all_agree(const struct btf_index *index, const struct btf_refs *candidates);
