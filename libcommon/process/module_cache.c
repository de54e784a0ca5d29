/* Keeps a module cache's entries, watches their files for rewrites, and evicts them. */
#include "base/clock.h"
#include "base/file.h"
#include "process/module_entry.h"

/* Between two checks for rewrites, for each library: about a hundred times what checking one costs. */
#define CHECK_INTERVAL (50 * MICROSECOND)

struct error *module_cache_new(int proc, struct module_cache **result)
{
    TRY_ALLOC(*result = malloc(sizeof(**result)));
    **result = (struct module_cache){.lock = PTHREAD_MUTEX_INITIALIZER, .proc = proc};
    return NULL;
}

/* Adds an open entry to the budgets, or with a `sign` of -1 takes it off. */
static void account(struct module_cache *cache, const struct module_entry *entry, int sign)
{
    const struct object *object = entry->module.object;

    if (entry->is_copy || object->digest)
        *(entry->is_copy ? &cache->copied_bytes : &cache->hashed_bytes) += sign * object->status.st_size;
}

static void close_entry(struct module_cache *cache, struct module_entry *entry)
{
    if (!entry->module.object)
        return;
    account(cache, entry, -1);
    entry->module.fault = module_fault(&entry->module);
    entry->is_watched = false;
    close_if_open(&entry->original);
    object_free(TAKE(entry->module.object));
    roots_release(&cache->roots, take_fd(&entry->module.root));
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
    map_deinit(&cache->latest);
    roots_deinit(&cache->roots);
    free(cache);
}

struct module_entry *module_entry_find(const struct module_cache *cache, const struct module_key *key)
{
    uint32_t id;

    return interner_find(&cache->keys, key, sizeof(*key), &id) ? cache->entries.items[id] : NULL;
}

struct error *module_entry_find_or_add(struct module_cache *cache, const struct module_key *key,
                                       struct module_entry **result)
{
    if ((*result = module_entry_find(cache, key)))
        return NULL;

    AUTO_FREE struct module_entry *entry = malloc(sizeof(*entry));
    uint32_t id;

    TRY_ALLOC(entry && VECTOR_RESERVE(&cache->entries, cache->entries.count + 1));
    TRY_ALLOC(interner_add(&cache->keys, key, sizeof(*key), &id));
    *entry = (struct module_entry){
        .module = {.path = key->path,
                   .name = path_base_name(key->path),
                   .build_id = key->build_id,
                   .root = -1,
                   .fault = (enum file_fault)key->fault,
                   .archive_offset = key->archive_offset,
                   .code_bias = key->code_bias},
        .key = *key,
        .original = -1,
    };
    *result = cache->entries.items[cache->entries.count++] = TAKE(entry);
    return NULL;
}

struct error *module_entry_find_unopened(struct module_cache *cache, const struct mapping_record *record,
                                         enum file_fault fault, struct module_entry **result)
{
    return module_entry_find_or_add(
        cache,
        &(struct module_key){.path = record->path,
                             .build_id = record->build_id,
                             .fault = fault,
                             .code_bias = module_code_bias(record->start, record->file_offset)},
        result);
}

struct error *module_entry_set_placeholder(struct module_cache *cache, struct module_entry *entry)
{
    struct module_entry *placeholder;

    TRY(module_entry_find_unopened(cache, &(struct mapping_record){.path = entry->key.path}, FILE_REWRITTEN,
                                   &placeholder));
    if (!entry->module.placeholder)
        entry->module.placeholder = &placeholder->module;
    return NULL;
}

void module_entry_open(struct module_cache *cache, struct module_entry *entry, struct object *object,
                       bool is_copy, uint32_t tid)
{
    entry->is_copy = is_copy;
    entry->module.fault = FILE_FAULT_UNKNOWN;
    entry->module.object = object;
    entry->module.root = roots_hold(&cache->roots, cache->proc, tid);
    if (!entry->module.build_id.size)
        entry->module.build_id = object->build_id;
    account(cache, entry, 1);
}

static bool is_unchanged(struct module_entry *entry, int fd)
{
    struct object *object = entry->module.object;

    return entry->is_copy
               ? object_hash_file(object, fd, entry->key.archive_offset) == object_take_digest(object)
               : object_is_intact(object);
}

/* With the lock held. */
static struct error *check_library(struct module_cache *cache, struct module_entry *entry)
{
    const int fd = entry->is_copy ? entry->original : entry->module.object->fd;
    struct stat status;

    if (fstat(fd, &status) || timestamps_equal(status.st_ctim, entry->changed))
        return NULL;

    const bool is_settled = timestamp_is_settled(status.st_ctim, clock_now());
    if (is_unchanged(entry, fd)) {
        entry->changed = is_settled ? status.st_ctim : entry->changed;
        return NULL;
    }
    /* The write may have come after the first fstat(). A ctime is never later than its change. */
    fstat(fd, &status);

    const uint64_t now = clock_now();
    const __int128_t changed_at = now - MAX(timestamp_age(status.st_ctim, now), 0);
    TRY(module_entry_set_placeholder(cache, entry));
    entry->module.rewritten_at = (uint64_t)MAX(changed_at, entry->resolved_at);
    entry->is_watched = false;
    close_if_open(&entry->original);
    return NULL;
}

struct error *module_cache_find_rewritten(struct module_cache *cache, uint64_t time)
{
    struct error *error = NULL;

    if (time <= cache->checked_at || clock_now() < cache->next_check)
        return NULL;
    pthread_mutex_lock(&cache->lock);
    cache->checked_at = clock_now();
    cache->next_check = cache->checked_at + cache->entries.count * MICROSECOND;
    for (size_t i = 0; i < cache->entries.count && !error; i++) {
        if (cache->entries.items[i]->is_watched) {
            cache->next_check += CHECK_INTERVAL;
            error = check_library(cache, cache->entries.items[i]);
        }
    }
    pthread_mutex_unlock(&cache->lock);
    return error;
}

void module_cache_mark(const struct module *module)
{
    if (!module->special || module->special == SPECIAL_VDSO)
        ((struct module_entry *)module)->is_in_use = true;
}

/* With the lock held. */
static bool is_idle(const struct module_entry *entry, uint64_t horizon)
{
    return entry->module.object && entry->resolved_at < horizon;
}

struct error *module_cache_sweep(struct module_cache *cache, uint64_t horizon,
                                 const struct module_listener *listener)
{
    AUTO_VECTOR VECTOR(struct module_entry *) idle = { 0 };

    pthread_mutex_lock(&cache->lock);
    VECTOR_FOR_EACH (entry, &cache->entries) {
        if (!(*entry)->is_in_use && is_idle(*entry, horizon))
            (void)VECTOR_PUSH(&idle, *entry); /* else it stays open until the next sweep */
        (*entry)->is_in_use = false;
    }
    pthread_mutex_unlock(&cache->lock);

    /* The listener is slow, so it runs unlocked. If the file is mapped again meanwhile, it stays open. */
    VECTOR_FOR_EACH (entry, &idle) {
        bool may_close = true;

        TRY(listener->evict(listener->context, &(*entry)->module, &may_close));
        pthread_mutex_lock(&cache->lock);
        if (may_close && is_idle(*entry, horizon))
            close_entry(cache, *entry);
        pthread_mutex_unlock(&cache->lock);
    }
    return NULL;
}

/* Moves an entry's key and path into new interners, since nothing can be removed from the old ones. */
static bool reintern(struct module_entry *entry, struct interner *paths, struct interner *keys)
{
    struct module_key *key = &entry->key;

    if (key->path[0] == '/' && !(key->path = interner_string(paths, key->path)))
        return false;
    entry->module.path = key->path;
    entry->module.name = path_base_name(key->path);
    return interner_add(keys, key, sizeof(*key), &(uint32_t){0});
}

static bool is_unreferenced(const struct module_entry *entry, uint64_t horizon)
{
    return !entry->is_in_use && !entry->module.object && entry->resolved_at < horizon;
}

struct error *module_cache_purge(struct module_cache *cache, uint64_t horizon,
                                 const struct module_listener *listener)
{
    struct interner paths = {0}, keys = {0};
    struct error *error = NULL;
    size_t kept = 0;

    pthread_mutex_lock(&cache->lock);
    VECTOR_FOR_EACH (entry, &cache->entries)
        if ((*entry)->module.placeholder && !is_unreferenced(*entry, horizon))
            module_cache_mark((*entry)->module.placeholder);
    for (size_t i = 0; i < cache->entries.count; i++) {
        struct module_entry *entry = cache->entries.items[i];

        if (is_unreferenced(entry, horizon)) {
            error = error ?: listener->evict(listener->context, &entry->module, &(bool){true});
            free(entry);
            continue;
        }
        if (!reintern(entry, &paths, &keys))
            error = error ?: error_no_memory();
        cache->entries.items[kept++] = entry;
    }
    cache->entries.count = kept;
    interner_deinit(&cache->paths);
    interner_deinit(&cache->keys);
    map_deinit(&cache->latest);
    cache->paths = paths;
    cache->keys = keys;
    pthread_mutex_unlock(&cache->lock);
    return error;
}
