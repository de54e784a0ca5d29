/* libdebuginfod's cache on disk, which we share with gdb and every other client. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "elf/build_id.h"

struct download_cache {
    char path[PATH_MAX];
    bool is_another_users;
    int dumpable;
};

/*
 * Finds the cache where the library will. Under `sudo -E` that is in the user's home, where directories of
 * root's would lock the user's own clients out. So until download_cache_leave(), this thread uses the file
 * system as the cache's owner.
 */
void download_cache_enter(struct download_cache *cache);
void download_cache_leave(const struct download_cache *cache);

/* Removes the empty file that says "no server has this", if there is one.
 * libdebuginfod 0.188 leaves one for a download that was cancelled. */
void download_cache_forget_miss(const struct download_cache *cache, const struct build_id *id);
