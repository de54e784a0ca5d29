#include "symbols/download_cache.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* The order is that of debuginfod-client-config(7). The library has no function that tells. */
static void find_path(char path[PATH_MAX])
{
    const char *chosen = getenv("DEBUGINFOD_CACHE_PATH") ?: "", *xdg = getenv("XDG_CACHE_HOME") ?: "",
               *home = getenv("HOME") ?: "/";

    snprintf(path, PATH_MAX, "%s/.debuginfod_client_cache", home);
    if (*chosen)
        snprintf(path, PATH_MAX, "%s", chosen);
    else if (access(path, F_OK))
        snprintf(path, PATH_MAX, "%s%s/debuginfod_client", *xdg ? xdg : home, *xdg ? "" : "/.cache");
}

/* Of `path`, or else of the nearest directory above it that exists. */
static bool stat_nearest(const char *path, struct stat *status)
{
    char copy[PATH_MAX];

    snprintf(copy, sizeof(copy), "%s", path);
    for (char *at = copy; stat(at, status); at = dirname(at))
        if (!strcmp(at, "/") || !strcmp(at, "."))
            return false;
    return true;
}

/* The kernel resets the process's dumpable flag whenever these ids change. */
static void act_as(uid_t user, gid_t group, int dumpable)
{
    setfsgid(group);
    setfsuid(user);
    prctl(PR_SET_DUMPABLE, dumpable == 1);
}

void download_cache_enter(struct download_cache *cache)
{
    struct stat status;

    find_path(cache->path);
    cache->dumpable = prctl(PR_GET_DUMPABLE);
    cache->is_another_users = !geteuid() && stat_nearest(cache->path, &status) && status.st_uid;
    if (cache->is_another_users)
        act_as(status.st_uid, status.st_gid, cache->dumpable);
}

void download_cache_leave(const struct download_cache *cache)
{
    if (cache->is_another_users)
        act_as(geteuid(), getegid(), cache->dumpable);
}

void download_cache_forget_miss(const struct download_cache *cache, const struct build_id *id)
{
    char path[2 * PATH_MAX];
    struct stat status;

    snprintf(path, sizeof(path), "%s/%s/debuginfo", cache->path, build_id_format(id).hex);
    if (!lstat(path, &status) && S_ISREG(status.st_mode) && !status.st_size)
        unlink(path);
}
