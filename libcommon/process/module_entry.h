/* The inside of a module cache, which module_cache.c keeps and module_resolve.c fills. The functions here
 * need its lock held. */
#pragma once

#include <pthread.h>

#include "base/interner.h"
#include "base/map.h"
#include "process/module_cache.h"

/* Has no padding. A file that we could not open has only a path, a build id, a fault and a bias. */
struct module_key {
    const char *path; /* interned */
    struct build_id build_id;
    uint64_t device;
    uint64_t inode;
    struct timespec changed;
    uint64_t archive_offset;
    uint64_t hash; /* of a file changed so recently that it may change again under the same ctime */
    uint64_t fault;
    uint64_t code_bias;
};

struct module_entry {
    struct module module; /* first, so that a module leads to its entry */
    struct module_key key;
    bool is_copy;
    int original;            /* of a copy, until that is rewritten; else -1 */
    struct timespec changed; /* the ctime under which the original was last found the same */
    bool is_watched;         /* a library: the kernel lets anyone write to one that is running */
    bool is_in_use;
    bool is_ambiguous; /* the kernel's records of another file have had the same record_hash() */
    uint64_t resolved_at;
    uint32_t opened_by; /* the thread whose record last led to the file itself */
    uint64_t opened_at;
};

struct module_cache {
    pthread_mutex_t lock;
    int proc;
    struct interner paths;
    struct interner keys;
    VECTOR(struct module_entry *) entries; /* by the id of their key */
    struct map latest;                     /* by record_hash() */
    struct mapping_record generated;       /* the last that was found to be of generated code */
    struct roots roots;
    int64_t copied_bytes;
    int64_t hashed_bytes;
    uint64_t checked_at, next_check; /* for rewrites */
};

/* Returns NULL if there is none. */
struct module_entry *module_entry_find(const struct module_cache *cache, const struct module_key *key);

/* A new entry is closed. */
struct error *module_entry_find_or_add(struct module_cache *cache, const struct module_key *key,
                                       struct module_entry **result);

/* The same for a file that could not be opened. */
struct error *module_entry_find_unopened(struct module_cache *cache, const struct mapping_record *record,
                                         enum file_fault fault, struct module_entry **result);

/* Gives the module one to stand for whatever overwrites its file. */
struct error *module_entry_set_placeholder(struct module_cache *cache, struct module_entry *entry);

/* Takes `object`, and holds the root directory of the thread. */
void module_entry_open(struct module_cache *cache, struct module_entry *entry, struct object *object,
                       bool is_copy, uint32_t tid);
