/*
 * Static functions and private structs can share a name, and BTF does not say which is which. That is
 * harmless as long as they look alike.
 */
#include "probe/types/btf_source.h"

enum {
    MAX_DEPTH = 16
};

struct side {
    struct btf_ref ref;
    const struct btf_type *type;
};

struct pair {
    const struct btf_catalog *catalog;
    struct side a, b;
    size_t depth;
    bool behind_pointer;
};

static bool agree(struct pair outer, uint32_t a_id, uint32_t b_id);

static bool same_string(const struct pair *pair, uint32_t a, uint32_t b)
{
    return !strcmp(btf_catalog_string(pair->catalog, pair->a.ref, a),
                   btf_catalog_string(pair->catalog, pair->b.ref, b));
}

static bool members_agree(struct pair pair)
{
    for (uint32_t i = 0; i < btf_vlen(pair.a.type); i++) {
        const struct btf_member *a = btf_members(pair.a.type) + i, *b = btf_members(pair.b.type) + i;

        if (a->offset != b->offset || !same_string(&pair, a->name_off, b->name_off) ||
            !agree(pair, a->type, b->type))
            return false;
    }
    return true;
}

static bool parameters_agree(struct pair pair)
{
    for (uint32_t i = 0; i < btf_vlen(pair.a.type); i++) {
        const struct btf_param *a = btf_params(pair.a.type) + i, *b = btf_params(pair.b.type) + i;

        if (!same_string(&pair, a->name_off, b->name_off) || !agree(pair, a->type, b->type))
            return false;
    }
    return agree(pair, pair.a.type->type, pair.b.type->type);
}

static struct side follow(const struct btf_catalog *catalog, struct btf_ref from, uint32_t id)
{
    const struct btf_ref ref = btf_catalog_follow(catalog, from, id);

    return (struct side){.ref = ref, .type = btf_catalog_type(catalog, ref)};
}

static bool agree(struct pair outer, uint32_t a_id, uint32_t b_id)
{
    struct pair pair = outer;

    pair.a = follow(pair.catalog, outer.a.ref, a_id);
    pair.b = follow(pair.catalog, outer.b.ref, b_id);

    const struct btf_type *a = pair.a.type, *b = pair.b.type;
    if (a == b)
        return true;
    if (pair.depth++ == MAX_DEPTH || !same_string(&pair, a->name_off, b->name_off))
        return false;
    if (btf_is_fwd(a) || btf_is_fwd(b))
        return true;
    if (a->info != b->info)
        return false;
    switch (btf_kind(a)) {
    case BTF_KIND_PTR:
        pair.behind_pointer = true;
        return agree(pair, a->type, b->type);
    case BTF_KIND_FUNC:
        return agree(pair, a->type, b->type);
    case BTF_KIND_ARRAY:
        return btf_array(a)->nelems == btf_array(b)->nelems &&
               agree(pair, btf_array(a)->type, btf_array(b)->type);
    case BTF_KIND_FUNC_PROTO:
        return pair.behind_pointer || parameters_agree(pair);
    case BTF_KIND_STRUCT:
    case BTF_KIND_UNION:
        return a->size == b->size && (pair.behind_pointer || members_agree(pair));
    default:
        return a->size == b->size;
    }
}

bool btf_all_agree(const struct btf_catalog *catalog, const struct btf_refs *namesakes)
{
    VECTOR_FOR_EACH (other, namesakes) {
        const struct pair pair = {.catalog = catalog, .a.ref = namesakes->items[0], .b.ref = *other};

        if (!agree(pair, pair.a.ref.id, other->id))
            return false;
    }
    return true;
}
