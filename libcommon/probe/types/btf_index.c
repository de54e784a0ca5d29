/* libbpf searches by going through every type, which is too slow for a listing. So each unit is hashed. */
#include "probe/types/btf_index.h"

#include <fcntl.h>

#include "base/file.h"
#include "probe/syntax/words.h"

enum {
    MAX_TYPEDEF_CHAIN = 64,
    MAX_DEPTH = 16,
};

void btf_index_deinit(struct btf_index *index)
{
    /* Backwards, since the split BTF of each module refers to that of vmlinux. */
    while (index->units.count)
        btf__free(index->units.items[--index->units.count].btf);
    free(TAKE(index->units.items));
    arena_deinit(&index->arena);
}

const struct btf_type *btf_index_type(const struct btf_index *index, struct btf_ref ref)
{
    const struct btf *btf = index->units.items[ref.unit].btf;

    return btf__type_by_id(btf, ref.id) ?: btf__type_by_id(btf, 0);
}

const char *btf_index_string(const struct btf_index *index, struct btf_ref ref, uint32_t offset)
{
    return btf__name_by_offset(index->units.items[ref.unit].btf, offset) ?: "";
}

struct btf_ref btf_index_follow(const struct btf_index *index, struct btf_ref from, uint32_t id)
{
    struct btf_ref ref = {.unit = from.unit, .id = id};

    for (size_t i = 0; i < MAX_TYPEDEF_CHAIN; i++) {
        const struct btf_type *type = btf_index_type(index, ref);

        if (!btf_is_mod(type) && !btf_is_typedef(type))
            return ref.id < index->units.items[ref.unit].first_id ? (struct btf_ref){.id = ref.id} : ref;
        ref.id = type->type;
    }
    return (struct btf_ref){0};
}

static uint32_t *bucket_of(const struct btf_unit *unit, const char *name)
{
    return &unit->buckets[hash_name(name) % unit->bucket_count];
}

static bool index_names(struct btf_unit *unit, struct arena *arena)
{
    const uint32_t end = btf__type_cnt(unit->btf);

    unit->bucket_count = end - unit->first_id + 1;
    unit->buckets = arena_alloc(arena, unit->bucket_count * sizeof(*unit->buckets));
    unit->chain = arena_alloc(arena, unit->bucket_count * sizeof(*unit->chain));
    if (!unit->buckets || !unit->chain)
        return false;
    for (uint32_t id = end; id-- > unit->first_id;) {
        const char *name = btf__name_by_offset(unit->btf, btf__type_by_id(unit->btf, id)->name_off);

        if (name && *name) {
            uint32_t *bucket = bucket_of(unit, name);

            unit->chain[id - unit->first_id] = *bucket;
            *bucket = id;
        }
    }
    return true;
}

/* A file that cannot be read adds nothing: a probe that names none of its types still works. */
static void add_unit(struct btf_index *index, const char *name, struct btf *base)
{
    const char *path = arena_printf(&index->arena, "%s/%s", index->directory, name);
    if (!path)
        return;

    struct btf_unit unit = {
        .btf = btf__parse_raw_split(path, base),
        .module = base ? path_base_name(path) : NULL,
        .first_id = base ? btf__type_cnt(base) : 1,
    };
    if (unit.btf && !(index_names(&unit, &index->arena) && VECTOR_PUSH(&index->units, unit)))
        btf__free(unit.btf);
}

static void add_modules(struct btf_index *index)
{
    AUTO(directory) DIR *directory = file_open_directory(AT_FDCWD, index->directory);

    for (const struct dirent *entry; directory && (entry = readdir(directory));)
        if (entry->d_name[0] != '.' && strcmp(entry->d_name, "vmlinux") != 0)
            add_unit(index, entry->d_name, index->units.items[0].btf);
}

size_t btf_index_load(struct btf_index *index, bool with_modules)
{
    if (!index->tried_vmlinux)
        add_unit(index, "vmlinux", NULL);
    index->tried_vmlinux = true;
    if (with_modules && !index->tried_modules && index->units.count)
        add_modules(index);
    index->tried_modules |= with_modules;
    return index->units.count;
}

static void find_in_unit(const struct btf_index *index, uint32_t unit_number, uint32_t kinds,
                         const char *name, struct btf_refs *found)
{
    const struct btf_unit *unit = &index->units.items[unit_number];

    for (uint32_t id = *bucket_of(unit, name); id; id = unit->chain[id - unit->first_id]) {
        const struct btf_ref ref = {.unit = unit_number, .id = id};
        const struct btf_type *type = btf_index_type(index, ref);

        if ((kinds >> btf_kind(type) & 1) && !strcmp(btf_index_string(index, ref, type->name_off), name) &&
            !VECTOR_PUSH(found, ref))
            return;
    }
}

void btf_index_find(struct btf_index *index, uint32_t kinds, const char *name, bool may_load_modules,
                    struct btf_refs *found)
{
    if (!btf_index_load(index, false))
        return;
    find_in_unit(index, 0, kinds, name, found);
    if (found->count)
        return;
    for (uint32_t unit_number = 1; unit_number < btf_index_load(index, may_load_modules); unit_number++)
        find_in_unit(index, unit_number, kinds, name, found);
}

/* Two types that are being compared. */
struct pair {
    const struct btf_index *index;
    struct btf_ref a, b;
    size_t depth;
    bool behind_pointer;
};

static bool same_string(const struct pair *pair, uint32_t a, uint32_t b)
{
    return !strcmp(btf_index_string(pair->index, pair->a, a), btf_index_string(pair->index, pair->b, b));
}

/* Compares the types `a_id` and `b_id`, which the two of `pair` refer to. */
static bool agree(struct pair pair, uint32_t a_id, uint32_t b_id)
{
    pair.a = btf_index_follow(pair.index, pair.a, a_id);
    pair.b = btf_index_follow(pair.index, pair.b, b_id);

    const struct btf_type *a = btf_index_type(pair.index, pair.a), *b = btf_index_type(pair.index, pair.b);
    if (a == b)
        return true;
    if (pair.depth++ == MAX_DEPTH || !same_string(&pair, a->name_off, b->name_off))
        return false;
    if (btf_is_fwd(a) || btf_is_fwd(b))
        return true;
    if (a->info != b->info)
        return false;
    if (btf_is_array(a))
        return btf_array(a)->nelems == btf_array(b)->nelems &&
               agree(pair, btf_array(a)->type, btf_array(b)->type);
    for (uint32_t i = 0; !pair.behind_pointer && btf_is_composite(a) && i < btf_vlen(a); i++) {
        const struct btf_member *x = btf_members(a) + i, *y = btf_members(b) + i;

        if (x->offset != y->offset || !same_string(&pair, x->name_off, y->name_off) ||
            !agree(pair, x->type, y->type))
            return false;
    }
    if (btf_is_func_proto(a) && pair.behind_pointer)
        return true;
    for (uint32_t i = 0; btf_is_func_proto(a) && i < btf_vlen(a); i++) {
        const struct btf_param *x = btf_params(a) + i, *y = btf_params(b) + i;

        if (!same_string(&pair, x->name_off, y->name_off) || !agree(pair, x->type, y->type))
            return false;
    }
    pair.behind_pointer |= btf_is_ptr(a);
    return btf_is_ptr(a) || btf_is_func(a) || btf_is_func_proto(a) ? agree(pair, a->type, b->type)
                                                                   : a->size == b->size;
}

bool btf_all_agree(const struct btf_index *index, const struct btf_refs *candidates)
{
    VECTOR_FOR_EACH (other, candidates)
        if (!agree((struct pair){.index = index, .a = candidates->items[0], .b = *other},
                   candidates->items[0].id, other->id))
            return false;
    return true;
}
