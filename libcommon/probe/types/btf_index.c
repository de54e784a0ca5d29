/* libbpf searches by going through every type, which is too slow for a listing.
 * So each unit gets an index. */
#include "probe/types/btf_index.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/hash.h"

enum {
    MAX_TYPEDEF_CHAIN = 64
};

void btf_catalog_deinit(struct btf_catalog *catalog)
{
    /* Backwards, since the modules rest on vmlinux. */
    while (catalog->units.count)
        btf__free(catalog->units.items[--catalog->units.count].btf);
    free(TAKE(catalog->units.items));
    arena_deinit(&catalog->arena);
}

const struct btf_type *btf_catalog_type(const struct btf_catalog *catalog, struct btf_ref ref)
{
    const struct btf *btf = catalog->units.items[ref.unit].btf;

    return btf__type_by_id(btf, ref.id) ?: btf__type_by_id(btf, 0);
}

const char *btf_catalog_string(const struct btf_catalog *catalog, struct btf_ref ref, uint32_t offset)
{
    return btf__name_by_offset(catalog->units.items[ref.unit].btf, offset) ?: "";
}

struct btf_ref btf_catalog_follow(const struct btf_catalog *catalog, struct btf_ref from, uint32_t id)
{
    struct btf_ref ref = {.unit = from.unit, .id = id};

    for (size_t i = 0; i < MAX_TYPEDEF_CHAIN; i++) {
        const struct btf_type *type = btf_catalog_type(catalog, ref);

        if (!btf_is_mod(type) && !btf_is_typedef(type))
            return ref.id < catalog->units.items[ref.unit].first_id ? (struct btf_ref){.id = ref.id} : ref;
        ref.id = type->type;
    }
    return (struct btf_ref){0};
}

static uint32_t *bucket_of(const struct btf_unit *unit, const char *name)
{
    return &unit->buckets[hash_bytes(name, strlen(name)) % unit->bucket_count];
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
static void add_unit(struct btf_catalog *catalog, const char *name, struct btf *base)
{
    const char *path = arena_printf(&catalog->arena, "%s/%s", catalog->folder, name);
    if (!path)
        return;

    struct btf_unit unit = {
        .btf = btf__parse_raw_split(path, base),
        .module = base ? path_base_name(path) : NULL,
        .first_id = base ? btf__type_cnt(base) : 1,
    };
    if (unit.btf && !(index_names(&unit, &catalog->arena) && VECTOR_PUSH(&catalog->units, unit)))
        btf__free(unit.btf);
}

static void add_modules(struct btf_catalog *catalog)
{
    AUTO(directory) DIR *folder = file_open_directory(AT_FDCWD, catalog->folder);

    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (entry->d_name[0] != '.' && strcmp(entry->d_name, "vmlinux") != 0)
            add_unit(catalog, entry->d_name, catalog->units.items[0].btf);
}

size_t btf_catalog_load(struct btf_catalog *catalog, bool with_modules)
{
    if (!catalog->tried_vmlinux)
        add_unit(catalog, "vmlinux", NULL);
    catalog->tried_vmlinux = true;
    if (with_modules && !catalog->tried_modules && catalog->units.count)
        add_modules(catalog);
    catalog->tried_modules |= with_modules;
    return catalog->units.count;
}

static void find_in_unit(const struct btf_catalog *catalog, uint32_t index, uint32_t kinds, const char *name,
                         struct btf_refs *found)
{
    const struct btf_unit *unit = &catalog->units.items[index];

    for (uint32_t id = *bucket_of(unit, name); id; id = unit->chain[id - unit->first_id]) {
        const struct btf_ref ref = {.unit = index, .id = id};
        const struct btf_type *type = btf_catalog_type(catalog, ref);

        if ((kinds >> btf_kind(type) & 1) &&
            !strcmp(btf_catalog_string(catalog, ref, type->name_off), name) && !VECTOR_PUSH(found, ref))
            return;
    }
}

void btf_catalog_find(struct btf_catalog *catalog, uint32_t kinds, const char *name, bool may_load_modules,
                      struct btf_refs *found)
{
    if (!btf_catalog_load(catalog, false))
        return;
    find_in_unit(catalog, 0, kinds, name, found);
    if (found->count)
        return;
    for (uint32_t index = 1; index < btf_catalog_load(catalog, may_load_modules); index++)
        find_in_unit(catalog, index, kinds, name, found);
}
