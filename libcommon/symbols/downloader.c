#include "symbols/downloader.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "base/clock.h"
#include "elf/identity.h"

/* DEBUGINFOD_TIMEOUT and DEBUGINFOD_MAXTIME, in seconds, take the place of these. */
#define DEFAULT_STALL_LIMIT (5 * SECOND)
#define DEFAULT_TIME_LIMIT (60 * SECOND)

#define STALLED "the server stopped answering; raise DEBUGINFOD_TIMEOUT, or pass --no-debuginfod"
#define TOO_SLOW "the downloads took too long; raise DEBUGINFOD_MAXTIME, or pass --no-debuginfod"

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};

struct downloader {
    struct download_progress progress;
    const char *error;
    char cache_error[PATH_MAX + 128];
    debuginfod_client *client;
    __typeof__(debuginfod_find_debuginfo) *find;
    __typeof__(debuginfod_end) *end;
    uint64_t stall_limit;
    uint64_t time_left; /* for all downloads together */

    /* libdebuginfod's cache on disk, which we share with gdb and every other client. */
    char cache_path[PATH_MAX];

    /* The download in progress. */
    const char *name;
    uint64_t began;
    uint64_t advanced_at;
    uint64_t shown_at;
    long done;
};

/* The order is that of debuginfod-client-config(7). The library has no function that tells. */
static void find_cache_path(char path[PATH_MAX])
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
static void set_fs_ids(uid_t user, gid_t group, int dumpable)
{
    setfsgid(group);
    setfsuid(user);
    prctl(PR_SET_DUMPABLE, dumpable == 1);
}

/* libdebuginfod 0.188 caches a cancelled download as "no server has this", which is an empty file. */
static void remove_negative_entry(const char *cache_path, const struct build_id *id)
{
    char path[2 * PATH_MAX];
    struct stat status;

    snprintf(path, sizeof(path), "%s/%s/debuginfo", cache_path, build_id_format(id).hex);
    if (!lstat(path, &status) && S_ISREG(status.st_mode) && !status.st_size)
        unlink(path);
}

/* libdebuginfod's callback has no context argument, and debuginfod_get_user_data() needs another dlsym(). */
static _Thread_local struct downloader *current;

static uint64_t limit_from(const char *variable, uint64_t fallback)
{
    const char *text = getenv(variable);
    const long seconds = text ? strtol(text, NULL, 10) : 0;

    return seconds > 0 ? (uint64_t)MIN(seconds, INT32_MAX) * SECOND : fallback;
}

struct downloader *downloader_new(struct download_progress progress)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    struct downloader *downloader =
        servers && servers[strspn(servers, " ")] ? malloc(sizeof(*downloader)) : NULL;

    if (downloader)
        *downloader = (struct downloader){
            .progress = progress,
            .stall_limit = limit_from("DEBUGINFOD_TIMEOUT", DEFAULT_STALL_LIMIT),
            .time_left = limit_from("DEBUGINFOD_MAXTIME", DEFAULT_TIME_LIMIT),
        };
    return downloader;
}

void downloader_free(struct downloader *downloader)
{
    if (downloader && downloader->client)
        downloader->end(downloader->client);
    free(downloader);
}

/* Lets the library remove a partial file before a signal ends the process. Returns the old mask. */
static sigset_t defer_stop_signals(void)
{
    sigset_t deferred, before;
    struct sigaction action;

    sigemptyset(&deferred);
    for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++)
        if (!sigaction(stop_signals[i], NULL, &action) && action.sa_handler != SIG_IGN)
            sigaddset(&deferred, stop_signals[i]);
    pthread_sigmask(SIG_BLOCK, &deferred, &before);
    return before;
}

static bool is_asked_to_stop(void)
{
    sigset_t pending;

    sigpending(&pending);
    for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++)
        if (sigismember(&pending, stop_signals[i]) == 1)
            return true;
    return false;
}

/* Anything but 0 cancels the download. */
static int on_progress(debuginfod_client *client, long done, long total)
{
    struct downloader *downloader = current;
    const uint64_t now = clock_now();

    (void)client;
    /* Until bytes arrive, there is no total, and `done` counts the turns of the library's loop. */
    if (done > downloader->done + (total <= 0))
        downloader->advanced_at = now;
    downloader->done = done;
    if (downloader->progress.show && now - downloader->shown_at > SECOND / 10) {
        downloader->shown_at = now;
        downloader->progress.show(downloader->progress.context, downloader->name,
                                  total > 0 ? (uint64_t)done : 0, total > 0 ? (uint64_t)total : 0);
    }
    if (is_asked_to_stop())
        downloader->error = "a signal came during a download";
    else if (now - downloader->advanced_at > downloader->stall_limit)
        downloader->error = STALLED;
    else if (now - downloader->began > downloader->time_left)
        downloader->error = TOO_SLOW;
    return downloader->error != NULL;
}

static bool load_library(struct downloader *downloader)
{
    void *library = dlopen(DEBUGINFOD_SONAME, RTLD_NOW);
    if (!library)
        return false;

    __typeof__(debuginfod_begin) *begin = dlsym(library, "debuginfod_begin");
    __typeof__(debuginfod_set_progressfn) *set_progress = dlsym(library, "debuginfod_set_progressfn");
    downloader->find = dlsym(library, "debuginfod_find_debuginfo");
    downloader->end = dlsym(library, "debuginfod_end");
    downloader->client = begin && set_progress && downloader->find && downloader->end ? begin() : NULL;
    if (downloader->client)
        set_progress(downloader->client, on_progress);
    return downloader->client;
}

/* `code` is the library's. What concerns this one file is no reason to give up on the others. */
static void set_error(struct downloader *downloader, int code)
{
    if (code == ETIME) {
        downloader->error = downloader->time_left ? STALLED : TOO_SLOW;
    } else if (code == ECONNREFUSED || code == EHOSTUNREACH) {
        downloader->error = "no server answered; check DEBUGINFOD_URLS, or pass --no-debuginfod";
    } else if (code == EACCES || code == EROFS || code == ENOSPC || code == EDQUOT || code == ENOTDIR) {
        snprintf(downloader->cache_error, sizeof(downloader->cache_error),
                 "cannot use its cache, %s: %s; set DEBUGINFOD_CACHE_PATH", downloader->cache_path,
                 strerror(code));
        downloader->error = downloader->cache_error;
    }
}

/*
 * Returns a descriptor, or a negative number. However it ends, it leaves the cache usable by other clients.
 * Under `sudo -E` the cache is in the user's home, where directories of root's would lock the user out, so
 * this thread accesses files as the cache's owner meanwhile.
 */
static int download(struct downloader *downloader, const struct build_id *id)
{
    const sigset_t before = defer_stop_signals();
    const int dumpable = prctl(PR_GET_DUMPABLE);
    AUTO_FREE char *path = NULL;
    struct stat cache;

    find_cache_path(downloader->cache_path);

    const bool is_another_users = !geteuid() && stat_nearest(downloader->cache_path, &cache) && cache.st_uid;
    if (is_another_users)
        set_fs_ids(cache.st_uid, cache.st_gid, dumpable);

    const int fd = downloader->find(downloader->client, id->bytes, (int)id->size, &path);
    downloader->time_left -= MIN(downloader->time_left, clock_now() - downloader->began);
    if (fd < 0 && downloader->error)
        remove_negative_entry(downloader->cache_path, id);
    else if (fd < 0)
        set_error(downloader, -fd);
    if (is_another_users)
        set_fs_ids(geteuid(), getegid(), dumpable);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return fd;
}

struct object *downloader_fetch(struct downloader *downloader, const struct build_id *id, const char *name)
{
    AUTO(object) struct object *object = NULL;

    if (!id->size || downloader->error)
        return NULL;
    if (IS_STATIC_BUILD) {
        downloader->error = "HTTP is left out of this static build; name the debug files with --symbols, "
                            "or pass --no-debuginfod";
        return NULL;
    }
    if (!downloader->client && !load_library(downloader)) {
        downloader->error = "its library is missing; install libdebuginfod1, or pass --no-debuginfod";
        return NULL;
    }
    current = downloader;
    downloader->name = name;
    downloader->done = 0;
    downloader->began = downloader->advanced_at = clock_now();

    const int fd = download(downloader, id);
    if (fd >= 0)
        error_free(object_from_fd(fd, &object));
    return object && object_has_id(object, id) ? TAKE(object) : NULL;
}

const char *downloader_error(const struct downloader *downloader)
{
    return downloader->error;
}
