#include "process/module_cache.h"

#include <pthread.h>
#include <string.h>

#include "base/file.h"
#include "base/interner.h"
#include "process/mapped_file.h"
#include "process/roots.h"
#include "process/vdso.h"

/* Has no padding. A file that we never opened has only a path and a build id. */
struct module_key {
    const char *path; /* interned */
    struct build_id build_id;
    uint64_t device;
    uint64_t inode;
    int64_t size;
    struct timespec modified;
};

struct module_cache {
    pthread_mutex_t lock;
    int proc;
    struct interner paths;
    struct interner keys;
    VECTOR(struct module *) modules; /* by the id of their key */
    struct roots roots;
};

struct error *module_cache_new(int proc, struct module_cache **result)
{
    TRY_ALLOC(*result = malloc(sizeof(**result)));
    **result = (struct module_cache){.lock = PTHREAD_MUTEX_INITIALIZER, .proc = proc};
    return NULL;
}

void module_cache_free(struct module_cache *cache)
{
    if (!cache)
        return;
    VECTOR_FOR_EACH (module, &cache->modules) {
        object_free((*module)->object);
        free(*module);
    }
    free((void *)cache->modules.items);
    interner_deinit(&cache->keys);
    interner_deinit(&cache->paths);
    roots_deinit(&cache->roots);
    free(cache);
}

static struct module *find(const struct module_cache *cache, const struct module_key *key)
{
    uint32_t id;

    return interner_find(&cache->keys, key, sizeof(*key), &id) ? cache->modules.items[id] : NULL;
}

/* Takes over `object`, which may be NULL. */
static struct error *add(struct module_cache *cache, const struct module_key *key, struct object *object,
                         int root, const struct module **result)
{
    AUTO(object) struct object *owned = object;
    AUTO_FREE struct module *module = malloc(sizeof(*module));
    uint32_t id;

    TRY_ALLOC(module && VECTOR_RESERVE(&cache->modules, cache->modules.count + 1));
    TRY_ALLOC(interner_add(&cache->keys, key, sizeof(*key), &id));
    *module = (struct module){
        .path = key->path,
        .name = path_base_name(key->path),
        .build_id = object ? object->build_id : key->build_id,
        .object = TAKE(owned),
        .root = root,
    };
    *result = cache->modules.items[cache->modules.count++] = TAKE(module);
    return NULL;
}

/* Takes over `fd`. Leaves `result` alone unless the file has the build id that the record asks for. */
static struct error *consider(struct module_cache *cache, const struct mapping_record *record, int fd,
                              const struct module **result)
{
    AUTO_CLOSE int owned = fd;
    AUTO(object) struct object *object = NULL;
    struct stat status;

    if (fd < 0 || fstat(fd, &status))
        return NULL;

    const struct module_key key = {
        .path = record->path,
        .device = status.st_dev,
        .inode = status.st_ino,
        .size = status.st_size,
        .modified = status.st_mtim,
    };
    const struct module *known = find(cache, &key);
    if (!known)
        error_free(
            object_from_fd(take_fd(&owned), &object)); /* what is not ELF still has a name and offsets */

    const struct object *candidate = known ? known->object : object;
    if (record->build_id.size && !(candidate && build_id_matches(&candidate->build_id, &record->build_id)))
        return NULL;
    if (known) {
        *result = known;
        return NULL;
    }
    return add(cache, &key, TAKE(object), roots_hold(&cache->roots, cache->proc, record->tid), result);
}

/* Returns the one held file that had this path and build id, or NULL if there are none or several. */
static const struct module *sole_namesake(const struct module_cache *cache,
                                          const struct mapping_record *record)
{
    const struct module *found = NULL;

    VECTOR_FOR_EACH (module, &cache->modules) {
        if ((*module)->path != record->path || !(*module)->object ||
            !build_id_matches(&(*module)->build_id, &record->build_id))
            continue;
        if (found)
            return NULL;
        found = *module;
    }
    return found;
}

static struct error *resolve_file(struct module_cache *cache, const struct mapping_record *record,
                                  const struct module **result)
{
    for (enum file_route route = 0; route < FILE_ROUTE_COUNT && !*result; route++)
        TRY(consider(cache, record, mapped_file_open(cache->proc, record, route), result));

    const struct module_key unopened = {.path = record->path, .build_id = record->build_id};
    if (*result || (*result = sole_namesake(cache, record)) || (*result = find(cache, &unopened)))
        return NULL;
    return add(cache, &unopened, NULL, -1, result);
}

static struct error *resolve_vdso(struct module_cache *cache, const struct mapping_record *record,
                                  const struct module **result)
{
    /* Ours is the image that every 64-bit process gets. A 32-bit one has another. */
    const bool same_as_ours = record->end > UINT32_MAX;
    const struct module_key key = {.path = same_as_ours ? "vdso" : "vdso32"};

    *result = find(cache, &key);
    return *result ? NULL : add(cache, &key, same_as_ours ? vdso_open() : NULL, -1, result);
}

static struct error *resolve(struct module_cache *cache, struct mapping_record record,
                             const struct module **result)
{
    uint32_t id;

    if (!strcmp(record.path, "[vdso]"))
        return resolve_vdso(cache, &record, result);
    if (!mapped_file_exists(record.path))
        return NULL;
    TRY_ALLOC(interner_add(&cache->paths, record.path, mapped_file_path_length(record.path), &id));
    record.path = cache->paths.entries.items[id].bytes;
    return resolve_file(cache, &record, result);
}

struct error *module_cache_resolve(struct module_cache *cache, const struct mapping_record *record,
                                   struct mapping *mapping)
{
    *mapping =
        (struct mapping){.start = record->start, .end = record->end, .file_offset = record->file_offset};

    pthread_mutex_lock(&cache->lock);
    struct error *error = resolve(cache, *record, &mapping->module);
    pthread_mutex_unlock(&cache->lock);
    return error;
}
