/* Resolves a mapping to its file, and that to an entry of the module cache. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/text.h"
#include "process/mapped_file.h"
#include "process/module_entry.h"
#include "process/special_mapping.h"

/*
 * A build or a deployment may overwrite a program in place the moment it exits, so small ones are copied.
 * Larger ones are hashed, and of the largest any new mtime is taken for a rewrite.
 */
#define MAX_COPIED_SIZE (2 << 20)
#define COPY_BUDGET (32 << 20)
#define MAX_HASHED_SIZE (16 << 20)
#define HASH_BUDGET (32 << 20)

/* A file that is mapped again and again, as a JIT compiler's memfd is, is opened once in this time. */
#define REPEAT_INTERVAL (20 * MILLISECOND)

/* The result of resolving one mapping record. */
struct resolution {
    bool is_final;              /* no other route need be tried */
    struct module_entry *entry; /* NULL for generated code */
    uint64_t read_at;           /* as in struct mapping */
    enum file_fault fault;
};

static struct object *held_object(const struct module_cache *cache, const struct module_key *key)
{
    const struct module_entry *entry = module_entry_find(cache, key);

    return entry ? entry->module.object : NULL;
}

/* Package managers rename a new file into place, so what they own is safe as it is. */
static bool may_be_overwritten(const char *path)
{
    return has_prefix(path, "/usr/local/") || (!has_prefix(path, "/usr/") && !has_prefix(path, "/lib"));
}

/* Replaces `object` with a copy in memory and returns true, or else hashes it, as the budgets allow. */
static bool copy_or_hash(const struct module_cache *cache, struct object **object)
{
    const int64_t size = (*object)->status.st_size;
    struct object *copy =
        size <= MAX_COPIED_SIZE && cache->copied_bytes + size <= COPY_BUDGET ? object_copy(*object) : NULL;

    if (copy) {
        object_free(*object);
        *object = copy;
    } else if (size <= MAX_HASHED_SIZE && cache->hashed_bytes + size <= HASH_BUDGET) {
        object_take_digest(*object);
    }
    return copy;
}

/* A copy of a program's first segment starts like an ELF file, but its section headers lead nowhere. */
static bool is_generated(const struct mapping_record *record, int fd, const struct object *object)
{
    struct statfs file_system;

    if (object && (!object->header.e_shnum || object_section_of_type(object, SHT_STRTAB, NULL)))
        return false;
    return mapped_file_is_memory(record->path) ||
           (!fstatfs(fd, &file_system) && file_system.f_type == HUGETLBFS_MAGIC);
}

/* If the code is that of an ELF file inside `fd`, makes `key` and `fresh` that file's. */
static struct error *look_in_archive(struct module_cache *cache, const struct mapping_record *record, int fd,
                                     struct module_key *key, struct object **fresh)
{
    struct archive_member member;
    char path[PATH_MAX + sizeof(member.name)];

    if (!archive_member_find(fd, record, &member) || !memory_has_room(member.size))
        return NULL;
    snprintf(path, sizeof(path), "%s!/%s", record->path, member.name);
    TRY_ALLOC(key->path = interner_string(&cache->paths, path));
    key->archive_offset = member.start;
    object_free(*fresh);
    *fresh = held_object(cache, key) ? NULL : object_copy_range(fd, member.start, member.size);
    return NULL;
}

/* Records why a file could not be used. That is no error, so this returns NULL. */
static struct error *note_fault(struct resolution *found, int code)
{
    const enum file_fault fault = code == EMFILE || code == ENFILE  ? FILE_NO_DESCRIPTORS
                                  : code == ETXTBSY                 ? FILE_REWRITTEN
                                  : code == EACCES || code == EPERM ? FILE_DENIED
                                                                    : FILE_GONE;

    found->fault = MAX(found->fault, fault);
    return NULL;
}

/* A file that is known to be the record's. */
struct candidate {
    int fd;
    struct module_key key;
    bool is_settled;       /* its ctime shows that it has not changed since the record */
    struct object *object; /* NULL if the cache already holds the object for `key` */
};

static void candidate_deinit(struct candidate *candidate)
{
    close_if_open(&candidate->fd);
    object_free(candidate->object);
}

/*
 * Adds the file to the cache. One that is not settled may have been rewritten since the record, for the next
 * dlopen(). What was read from it counts only if the mapping outlasted the read, and is keyed by its hash.
 */
static struct error *add_candidate(struct module_cache *cache, const struct mapping_record *record,
                                   struct candidate *file, struct resolution *found)
{
    struct module_key key = file->key;
    const bool is_copy = key.archive_offset || ((!file->is_settled || may_be_overwritten(key.path)) &&
                                                copy_or_hash(cache, &file->object));

    if (!file->is_settled) {
        if (!mapped_file_is_in_place(cache->proc, record, file->fd))
            return note_fault(found, errno);
        found->read_at = clock_now();
        if (is_copy)
            key = (struct module_key){.path = key.path,
                                      .archive_offset = key.archive_offset,
                                      .hash = object_take_digest(file->object)};
        else
            key.hash = file->object->digest ?: file->object->fingerprint;
    }
    found->is_final = true;
    TRY(module_entry_find_or_add(cache, &key, &found->entry));

    struct module_entry *entry = found->entry;
    if (!entry->module.object)
        module_entry_open(cache, entry, TAKE(file->object), is_copy, record->tid);
    entry->is_watched = !object_is_program(entry->module.object);
    entry->changed = file->key.changed;
    if (entry->is_copy) {
        close_if_open(&entry->original);
        entry->original = take_fd(&file->fd);
    }
    return file->is_settled ? NULL : module_entry_set_placeholder(cache, entry);
}

/* Whether a mapping starts past all segments of an ELF file, and so may be of a file appended to it. */
static bool lies_beyond(const struct object *object, uint64_t file_offset)
{
    VECTOR_FOR_EACH (segment, &object->segments)
        if (file_offset < segment->p_offset + segment->p_filesz)
            return false;
    return true;
}

static struct error *try_route(struct module_cache *cache, const struct mapping_record *record,
                               enum file_route route, struct resolution *found)
{
    SCOPED(candidate) struct candidate file = {.fd = mapped_file_open(cache->proc, record, route)};
    struct stat status;

    if (file.fd < 0 || fstat(file.fd, &status))
        return note_fault(found, errno);
    file.is_settled = timestamp_is_settled(status.st_ctim, record->time);
    /* An unsettled file gets a placeholder hash, which matches no entry, until its contents are hashed. */
    file.key = (struct module_key){.path = record->path,
                                   .device = status.st_dev,
                                   .inode = status.st_ino,
                                   .changed = status.st_ctim,
                                   .hash = !file.is_settled};

    const struct object *outer = held_object(cache, &file.key);
    if (!outer) {
        const int fd = fcntl(file.fd, F_DUPFD_CLOEXEC, 0);

        if (fd < 0)
            return note_fault(found, errno);
        error_free(object_from_fd(fd, &file.object));
        outer = file.object;
    }
    if (record->build_id.size &&
        (outer ? !build_id_matches(&outer->build_id, &record->build_id) : route != FILE_BY_MAPPING))
        return note_fault(found, ESTALE);
    if (is_generated(record, file.fd, outer)) {
        found->is_final = true;
        return NULL;
    }
    if (!record->is_data && (!outer || lies_beyond(outer, record->file_offset)))
        TRY(look_in_archive(cache, record, file.fd, &file.key, &file.object));
    if (file.object)
        return add_candidate(cache, record, &file, found);
    found->is_final = true;
    if (held_object(cache, &file.key))
        return module_entry_find_or_add(cache, &file.key, &found->entry);
    found->fault = FILE_NOT_ELF;
    if (file.key.archive_offset ||
        (!file.is_settled && !mapped_file_is_in_place(cache->proc, record, file.fd)))
        note_fault(found, errno);
    else if (!status.st_nlink) /* where there are no memfds, a JIT compiler makes a file and deletes it */
        return NULL;
    return module_entry_find_unopened(cache, record, found->fault, &found->entry);
}

/* Hashes all that the kernel says about a record's file. */
static uint64_t record_hash(const struct mapping_record *record)
{
    const uint64_t words[] = {(uintptr_t)record->path, record->device, record->inode, record->file_offset,
                              hash_bytes(record->build_id.bytes, record->build_id.size)};

    return hash_bytes(words, sizeof(words));
}

static bool is_held_unchanged(const struct module_entry *entry)
{
    struct stat now;

    return entry && entry->module.object &&
           !fstat(entry->is_copy ? entry->original : entry->module.object->fd, &now) &&
           timestamps_equal(now.st_ctim, entry->key.changed);
}

/* Whether a record with a build id, and so no inode, must be of a file that was at that path a moment ago. */
static bool is_repeat(const struct module_entry *entry, const struct mapping_record *record)
{
    return entry && !entry->is_ambiguous && entry->opened_by == record->tid &&
           record->time - entry->opened_at < REPEAT_INTERVAL && !mapped_file_is_memory(record->path);
}

/* Whether that route leads to the very file that the entry holds. */
static bool leads_to(const struct module_cache *cache, const struct mapping_record *record,
                     enum file_route route, const struct module_entry *entry)
{
    struct stat status;

    return entry && entry->module.object && mapped_file_stat(cache->proc, record, route, &status) &&
           status.st_dev == entry->key.device && status.st_ino == entry->key.inode &&
           timestamps_equal(status.st_ctim, entry->key.changed);
}

static struct error *resolve_file(struct module_cache *cache, const struct mapping_record *record,
                                  struct resolution *found)
{
    const uint64_t hash = record_hash(record);
    struct module_entry *latest = map_get(&cache->latest, hash);

    /* No other file can have the inode of one that we hold, nor take its place without changing its ctime. */
    if ((record->inode || is_repeat(latest, record)) && is_held_unchanged(latest)) {
        found->entry = latest;
        return NULL;
    }

    const enum file_route first = process_exists(record->tid) ? FILE_BY_MAPPING : FILE_IN_OUR_ROOT;
    if (!record->inode && leads_to(cache, record, first, latest))
        *found = (struct resolution){.is_final = true, .entry = latest};
    for (enum file_route route = first; route < FILE_ROUTE_COUNT && !found->is_final; route++)
        TRY(try_route(cache, record, route, found));

    if (!found->is_final) {
        /* The process is gone, and its root with it. */
        if (is_held_unchanged(latest) && !latest->is_ambiguous)
            found->entry = latest;
        else if (record->build_id.size || !mapped_file_is_memory(record->path))
            TRY(module_entry_find_unopened(cache, record, found->fault, &found->entry));
    } else if (!found->entry) {
        cache->generated = *record;
    } else if (found->read_at) {
        if (latest)
            latest->is_ambiguous = true;
    } else if (found->entry->module.object) {
        found->entry->is_ambiguous |= latest && latest != found->entry;
        found->entry->opened_by = record->tid;
        found->entry->opened_at = record->time;
        TRY_ALLOC(map_put(&cache->latest, hash, found->entry));
    }
    return NULL;
}

static struct error *resolve_vdso(struct module_cache *cache, const struct mapping_record *record,
                                  struct module_entry **result)
{
    /* Ours is the image that every 64-bit process gets. A 32-bit one has another. */
    const bool same_as_ours = record->end > UINT32_MAX;

    TRY(module_entry_find_or_add(cache, &(struct module_key){.path = same_as_ours ? "vdso" : "vdso32"},
                                 result));
    (*result)->module.special = SPECIAL_VDSO;
    if (!(*result)->module.object && same_as_ours)
        (*result)->module.object = vdso_open();
    return NULL;
}

static bool repeats_generated(const struct module_cache *cache, const struct mapping_record *record)
{
    return record->inode && record->inode == cache->generated.inode &&
           record->device == cache->generated.device &&
           record->time - cache->generated.time < REPEAT_INTERVAL;
}

/* With the lock held. */
static struct error *resolve(struct module_cache *cache, struct mapping_record record,
                             struct mapping *mapping)
{
    struct resolution found = {0};
    uint32_t id;

    if (mapping->module) {
        TRY(resolve_vdso(cache, &record, &found.entry));
    } else if (!repeats_generated(cache, &record)) {
        TRY_ALLOC(interner_add(&cache->paths, record.path, mapped_file_path_length(record.path), &id));
        record.path = cache->paths.entries.items[id].bytes;
        TRY(resolve_file(cache, &record, &found));
    }
    if (!found.entry)
        return NULL;
    found.entry->resolved_at = MAX(found.entry->resolved_at, record.time);
    mapping->module = &found.entry->module;
    mapping->file_offset -= mapping->module->archive_offset;
    mapping->read_at = found.read_at;
    return NULL;
}

struct error *module_cache_resolve(struct module_cache *cache, const struct mapping_record *record,
                                   struct mapping *mapping)
{
    const struct module *special = special_mapping_named(record->path);

    /* The kernel's records give these an offset that means nothing. */
    *mapping = (struct mapping){.start = record->start,
                                .end = record->end,
                                .file_offset = special ? 0 : record->file_offset,
                                .module = special,
                                .is_shared = mapped_file_is_shared_anonymous(record->path)};
    if (special ? special->special != SPECIAL_VDSO : !mapped_file_exists(record->path))
        return NULL;

    pthread_mutex_lock(&cache->lock);
    struct error *error = resolve(cache, *record, mapping);
    pthread_mutex_unlock(&cache->lock);
    return error;
}
