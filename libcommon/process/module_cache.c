#include "process/module_cache.h"

#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/interner.h"
#include "base/map.h"
#include "process/mapped_file.h"
#include "process/roots.h"
#include "process/special_mapping.h"
#include "process/vdso.h"

/* A build or a deployment may overwrite a program in place the moment it exits, so small ones are copied. */
#define LARGEST_COPY (2 << 20)
#define COPY_BUDGET (32 << 20)

/* A thread that maps the same thing again this soon gets the same module, without our opening anything. */
#define REPEAT_INTERVAL (20 * MILLISECOND)

/* Has no padding. A file that we never opened has only a path and a build id. */
struct module_key {
    const char *path; /* interned */
    struct build_id build_id;
    uint64_t device;
    uint64_t inode;
    int64_t size;
    struct timespec modified;
};

struct entry {
    struct module module; /* first, so that a module leads to its entry */
    int original;         /* if the object is a copy: keeps the inode's number from being reused; else -1 */
    bool is_closed;
    bool is_in_use;
    struct mapping_record latest;
};

struct module_cache {
    pthread_mutex_t lock;
    int proc;
    struct interner paths;
    struct interner keys;
    VECTOR(struct entry *) entries; /* by the id of their key */
    struct map latest_by_path;
    struct roots roots;
    int64_t copied_bytes;
};

struct error *module_cache_new(int proc, struct module_cache **result)
{
    TRY_ALLOC(*result = malloc(sizeof(**result)));
    **result = (struct module_cache){.lock = PTHREAD_MUTEX_INITIALIZER, .proc = proc};
    return NULL;
}

static void close_entry(struct module_cache *cache, struct entry *entry)
{
    if (entry->original >= 0)
        cache->copied_bytes -= entry->module.object->status.st_size;
    close_if_open(&entry->original);
    object_free(TAKE(entry->module.object));
    roots_release(&cache->roots, take_fd(&entry->module.root));
    entry->is_closed = true;
}

void module_cache_free(struct module_cache *cache)
{
    if (!cache)
        return;
    VECTOR_FOR_EACH (entry, &cache->entries) {
        close_entry(cache, *entry);
        free(*entry);
    }
    free((void *)cache->entries.items);
    interner_deinit(&cache->keys);
    interner_deinit(&cache->paths);
    map_deinit(&cache->latest_by_path);
    roots_deinit(&cache->roots);
    free(cache);
}

static struct entry *find(const struct module_cache *cache, const struct module_key *key)
{
    uint32_t id;

    return interner_find(&cache->keys, key, sizeof(*key), &id) ? cache->entries.items[id] : NULL;
}

/* A new entry is closed. */
static struct error *find_or_add(struct module_cache *cache, const struct module_key *key,
                                 struct entry **result)
{
    if ((*result = find(cache, key)))
        return NULL;

    AUTO_FREE struct entry *entry = malloc(sizeof(*entry));
    uint32_t id;

    TRY_ALLOC(entry && VECTOR_RESERVE(&cache->entries, cache->entries.count + 1));
    TRY_ALLOC(interner_add(&cache->keys, key, sizeof(*key), &id));
    *entry = (struct entry){
        .module = {.path = key->path,
                   .name = path_base_name(key->path),
                   .build_id = key->build_id,
                   .root = -1},
        .original = -1,
        .is_closed = true,
    };
    *result = cache->entries.items[cache->entries.count++] = TAKE(entry);
    return NULL;
}

/* Package managers rename a new file into place, so what they own is safe as it is. */
static bool is_worth_copying(const struct module_cache *cache, const char *path, int64_t size)
{
    return size <= LARGEST_COPY && cache->copied_bytes + size <= COPY_BUDGET &&
           strncmp(path, "/usr/", 5) != 0 && strncmp(path, "/lib", 4) != 0;
}

/* Takes over `object`, which is NULL for a file that is not ELF: that still has a name and offsets. */
static void open_entry(struct module_cache *cache, struct entry *entry, struct object *object, uint32_t tid)
{
    struct module *module = &entry->module;

    entry->is_closed = false;
    if (!object)
        return;
    module->object = object;
    module->root = roots_hold(&cache->roots, cache->proc, tid);
    if (!module->build_id.size)
        module->build_id = object->build_id;

    struct object *copy =
        is_worth_copying(cache, module->path, object->status.st_size) ? object_copy(object) : NULL;
    if (copy) {
        cache->copied_bytes += copy->status.st_size;
        entry->original = take_fd(&object->fd);
        module->object = copy;
        object_free(object);
    }
}

/* Takes over `fd`. Leaves `result` alone unless the file has the build id that the record asks for. */
static struct error *consider(struct module_cache *cache, const struct mapping_record *record, int fd,
                              struct entry **result)
{
    AUTO_CLOSE int owned = fd;
    AUTO(object) struct object *fresh = NULL;
    struct stat status;

    if (fd < 0 || fstat(fd, &status))
        return NULL;

    struct module_key key = {
        .path = record->path,
        .device = status.st_dev,
        .inode = status.st_ino,
        .size = status.st_size,
        .modified = status.st_mtim,
    };
    const struct entry *known = find(cache, &key);
    if (!known || known->is_closed)
        error_free(object_from_fd(take_fd(&owned), &fresh));

    const struct object *object = known && !known->is_closed ? known->module.object : fresh;
    if (record->build_id.size && !(object && build_id_matches(&object->build_id, &record->build_id)))
        return NULL;
    TRY(find_or_add(cache, &key, result));
    if ((*result)->is_closed)
        open_entry(cache, *result, TAKE(fresh), record->tid);
    return NULL;
}

/* Returns the one held file that had this path and build id, or NULL if there are none or several. */
static struct entry *sole_namesake(const struct module_cache *cache, const struct mapping_record *record)
{
    struct entry *found = NULL;

    VECTOR_FOR_EACH (entry, &cache->entries) {
        const struct module *module = &(*entry)->module;

        if (module->path != record->path || !module->object ||
            !build_id_matches(&module->build_id, &record->build_id))
            continue;
        if (found)
            return NULL;
        found = *entry;
    }
    return found;
}

static bool is_repeat(const struct mapping_record *earlier, const struct mapping_record *record)
{
    return earlier->tid == record->tid && record->time - earlier->time < REPEAT_INTERVAL &&
           earlier->inode == record->inode && earlier->device == record->device &&
           !memcmp(&earlier->build_id, &record->build_id, sizeof(record->build_id));
}

static struct error *resolve_file(struct module_cache *cache, const struct mapping_record *record,
                                  struct entry **result)
{
    struct entry *latest = map_get(&cache->latest_by_path, (uintptr_t)record->path);

    if (latest && is_repeat(&latest->latest, record) && (latest->module.object || !latest->is_closed)) {
        *result = latest;
        return NULL;
    }
    for (enum file_route route = 0; route < FILE_ROUTE_COUNT && !*result; route++)
        TRY(consider(cache, record, mapped_file_open(cache->proc, record, route), result));
    if (!*result && !(*result = sole_namesake(cache, record)))
        TRY(find_or_add(cache, &(struct module_key){.path = record->path, .build_id = record->build_id},
                        result));
    (*result)->latest = *record;
    TRY_ALLOC(map_put(&cache->latest_by_path, (uintptr_t)record->path, *result));
    return NULL;
}

static struct error *resolve_vdso(struct module_cache *cache, const struct mapping_record *record,
                                  struct entry **result)
{
    /* Ours is the image that every 64-bit process gets. A 32-bit one has another. */
    const bool same_as_ours = record->end > UINT32_MAX;

    TRY(find_or_add(cache, &(struct module_key){.path = same_as_ours ? "vdso" : "vdso32"}, result));
    if ((*result)->is_closed && same_as_ours) {
        (*result)->module.object = vdso_open();
        (*result)->is_closed = false;
    }
    (*result)->module.special = SPECIAL_VDSO;
    (*result)->latest.time = record->time;
    return NULL;
}

static struct error *resolve(struct module_cache *cache, struct mapping_record record, struct entry **result)
{
    uint32_t id;

    if (!mapped_file_exists(record.path))
        return NULL;
    TRY_ALLOC(interner_add(&cache->paths, record.path, mapped_file_path_length(record.path), &id));
    record.path = cache->paths.entries.items[id].bytes;
    return resolve_file(cache, &record, result);
}

struct error *module_cache_resolve(struct module_cache *cache, const struct mapping_record *record,
                                   struct mapping *mapping)
{
    const struct module *special = special_mapping_named(record->path);
    struct entry *entry = NULL;

    /* The kernel's records give these an offset that means nothing. */
    *mapping = (struct mapping){record->start, record->end, special ? 0 : record->file_offset, special};
    if (special && special->special != SPECIAL_VDSO)
        return NULL;

    pthread_mutex_lock(&cache->lock);
    struct error *error = special ? resolve_vdso(cache, record, &entry) : resolve(cache, *record, &entry);
    pthread_mutex_unlock(&cache->lock);

    mapping->module = entry ? &entry->module : NULL;
    return error;
}

void module_cache_mark(const struct module *module)
{
    if (!module->special || module->special == SPECIAL_VDSO)
        ((struct entry *)module)->is_in_use = true;
}

/* With the lock held. */
static bool is_idle(const struct entry *entry, uint64_t horizon)
{
    return entry->module.object && entry->latest.time < horizon;
}

struct error *module_cache_sweep(struct module_cache *cache, uint64_t horizon,
                                 const struct module_listener *listener)
{
    AUTO_VECTOR VECTOR(struct entry *) idle = { 0 };

    pthread_mutex_lock(&cache->lock);
    VECTOR_FOR_EACH (entry, &cache->entries) {
        if (!(*entry)->is_in_use && is_idle(*entry, horizon))
            (void)VECTOR_PUSH(&idle, *entry); /* else it stays open until the next sweep */
        (*entry)->is_in_use = false;
    }
    pthread_mutex_unlock(&cache->lock);

    /* The listener is slow, and the watcher must not wait for it.
     * If that maps the file again, it stays open. */
    VECTOR_FOR_EACH (entry, &idle) {
        bool may_close = true;

        TRY(listener->let_go(listener->context, &(*entry)->module, &may_close));
        pthread_mutex_lock(&cache->lock);
        if (may_close && is_idle(*entry, horizon))
            close_entry(cache, *entry);
        pthread_mutex_unlock(&cache->lock);
    }
    return NULL;
}

/* Moves an entry's key and path into fresh interners, which is the only way to be rid of the others'. */
static bool carry_over(struct entry *entry, struct module_key key, struct interner *paths,
                       struct interner *keys)
{
    if (key.path[0] == '/' && !(key.path = interner_string(paths, key.path)))
        return false;
    entry->module.path = key.path;
    entry->module.name = path_base_name(key.path);
    return interner_add(keys, &key, sizeof(key), &(uint32_t){0});
}

struct error *module_cache_purge(struct module_cache *cache, uint64_t horizon,
                                 const struct module_listener *listener)
{
    struct interner paths = {0}, keys = {0};
    struct error *error = NULL;
    size_t kept = 0;

    pthread_mutex_lock(&cache->lock);
    for (size_t i = 0; i < cache->entries.count; i++) {
        struct entry *entry = cache->entries.items[i];

        if (!entry->is_in_use && !entry->module.object && entry->latest.time < horizon) {
            error = error ?: listener->let_go(listener->context, &entry->module, &(bool){true});
            free(entry);
            continue;
        }
        if (!carry_over(entry, *(const struct module_key *)cache->keys.entries.items[i].bytes, &paths, &keys))
            error = error ?: error_no_memory();
        cache->entries.items[kept++] = entry;
    }
    cache->entries.count = kept;
    interner_deinit(&cache->paths);
    interner_deinit(&cache->keys);
    map_deinit(&cache->latest_by_path);
    cache->paths = paths;
    cache->keys = keys;
    cache->latest_by_path = (struct map){0};
    pthread_mutex_unlock(&cache->lock);
    return error;
}
