/*
 * Turns the kernel's description of a mapping into a module, opening the file while that can still be done.
 *
 * A path is only a hint: by now it may lead to another file, or to none. So each candidate is checked against
 * the description, and modules are told apart by the fstat() of the held descriptor, because unrelated files
 * can share a build id. Threads may share a cache.
 */
#pragma once

#include "process/address_space.h"
#include "process/procfs.h"

struct module_cache;

/* `proc` must outlive the cache. */
struct error *module_cache_new(int proc, struct module_cache **result);

/* Frees the modules too. */
void module_cache_free(struct module_cache *cache);
DEFINE_AUTO(module_cache)

/*
 * A file that cannot be opened is no error: its module has no object. Memory that has a name but holds no ELF
 * file is anonymous.
 */
struct error *module_cache_resolve(struct module_cache *cache, const struct mapping_record *record,
                                   struct mapping *mapping);

/* Sets `rewritten_at` in libraries that were written to by `time`. Call it from the thread that unwinds. */
struct error *module_cache_find_rewritten(struct module_cache *cache, uint64_t time);

/* Called before a module's file is closed. It may clear `may_close` to keep the file open for now. */
struct module_listener {
    struct error *(*evict)(void *context, const struct module *module, bool *may_close);
    void *context;
};

/*
 * A held descriptor keeps a deleted file on the disk and its file system mounted. So one thread, now and
 * then, marks the modules that are still mapped, and sweeps: that closes the others, unless they were
 * resolved after `horizon`. The module itself stays, and is opened again if its file comes back.
 */
void module_cache_mark(const struct module *module);
struct error *module_cache_sweep(struct module_cache *cache, uint64_t horizon,
                                 const struct module_listener *listener);

/*
 * In a long run, the modules themselves must be freed too. Mark each that anything still points to. This then
 * frees the others whose files are closed and were not resolved after `horizon`, calling `listener` first.
 * The paths of the remaining modules move in memory.
 */
struct error *module_cache_purge(struct module_cache *cache, uint64_t horizon,
                                 const struct module_listener *listener);
