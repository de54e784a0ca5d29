#include "symbols/downloader.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <signal.h>

#include "base/clock.h"
#include "object/identity.h"

/* DEBUGINFOD_TIMEOUT and DEBUGINFOD_MAXTIME, in seconds, take the place of these. */
#define DEFAULT_STALL_LIMIT (5 * SECOND)
#define DEFAULT_TIME_LIMIT (60 * SECOND)

struct downloader {
    struct download_progress progress;
    const char *trouble;
    debuginfod_client *client;
    __typeof__(debuginfod_find_debuginfo) *find;
    __typeof__(debuginfod_end) *end;
    uint64_t stall_limit;
    uint64_t time_left; /* for all downloads together */

    /* The one under way. */
    const char *name;
    uint64_t began;
    uint64_t advanced_at;
    uint64_t shown_at;
    long done;
};

/* libdebuginfod's callback has no argument for it,
 * and the function that fetches one is itself behind dlsym(). */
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

/* The tools block these, to take them from a descriptor that nobody reads during a download. */
static bool is_asked_to_stop(void)
{
    sigset_t pending;

    return !sigpending(&pending) &&
           (sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1 ||
            sigismember(&pending, SIGHUP) == 1);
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
        downloader->trouble = "a signal came during a download";
    else if (now - downloader->advanced_at > downloader->stall_limit)
        downloader->trouble =
            "the server stopped answering; raise DEBUGINFOD_TIMEOUT, or pass --no-debuginfod";
    else if (now - downloader->began > downloader->time_left)
        downloader->trouble =
            "the downloads took too long; raise DEBUGINFOD_MAXTIME, or pass --no-debuginfod";
    return downloader->trouble != NULL;
}

static bool connect_library(struct downloader *downloader)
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

struct object *downloader_fetch(struct downloader *downloader, const struct build_id *id, const char *name)
{
    AUTO(object) struct object *object = NULL;
    AUTO_FREE char *path = NULL;

    if (!id->size || downloader->trouble)
        return NULL;
    if (IS_STATIC_BUILD) {
        downloader->trouble = "HTTP is left out of this static build; name the debug files with --symbols, "
                              "or pass --no-debuginfod";
        return NULL;
    }
    if (!downloader->client && !connect_library(downloader)) {
        downloader->trouble = "its library is missing; install libdebuginfod1, or pass --no-debuginfod";
        return NULL;
    }
    current = downloader;
    downloader->name = name;
    downloader->done = 0;
    downloader->began = downloader->advanced_at = clock_now();

    const int fd = downloader->find(downloader->client, id->bytes, (int)id->size, &path);
    downloader->time_left -= MIN(downloader->time_left, clock_now() - downloader->began);
    if (fd >= 0)
        error_free(object_from_fd(fd, &object));
    else if (!downloader->trouble && (fd == -ECONNREFUSED || fd == -EHOSTUNREACH || fd == -ETIME))
        downloader->trouble = "no server answered; check DEBUGINFOD_URLS, or pass --no-debuginfod";
    return object && object_answers_to(object, id) ? TAKE(object) : NULL;
}

const char *downloader_trouble(const struct downloader *downloader)
{
    return downloader->trouble;
}
