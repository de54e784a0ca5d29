#include "capture/watcher.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "capture/build_id_leak.h"
#include "capture/sideband.h"

#define RESERVED_DESCRIPTORS 16384L

struct watcher {
    const struct target *target;
    struct module_cache *modules;
    int epoll;
    int wake_fd;  /* an eventfd that wakes the thread */
    int ready_fd; /* an eventfd that the thread signals when events are waiting */
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock; /* over the rest */
    struct sideband *sideband;
    struct process_events events;
    struct error *error;
    bool stopping;
    bool saw_target;
    bool is_ready;
    uint64_t nap; /* 0 unless it is relaxed */
};

static struct error *on_record(void *context, const struct perf_record *record)
{
    struct watcher *watcher = context;
    struct process_event event = {.pid = record->pid, .time = record->time};

    if (!target_wants_record(watcher->target, record)) {
        if (record->kind != RECORD_FORK && record->kind != RECORD_EXEC)
            return NULL;
        event.kind = PROCESS_REPLACED;
    } else if (record->kind == RECORD_FORK) {
        event.kind = PROCESS_FORKED;
        event.parent = record->parent;
    } else if (record->kind == RECORD_EXEC) {
        event.kind = PROCESS_EXECED;
    } else if (record->kind == RECORD_THREAD_NAME) {
        event.kind = PROCESS_THREAD_NAMED;
        event.tid = record->tid;
    } else {
        event.kind = PROCESS_MAPPED;
        /* Not for anonymous memory, which a JIT compiler maps all the time. */
        if (record->mapping.build_id.size || record->mapping.inode)
            target_note_mapping(watcher->target, record->pid);
        TRY(module_cache_resolve(watcher->modules, &record->mapping, &event.mapping));
    }
    watcher->saw_target |= event.kind != PROCESS_REPLACED;
    TRY_ALLOC(VECTOR_PUSH(&watcher->events, event));
    return NULL;
}

static struct error *on_loss(void *context, uint64_t from, uint64_t until)
{
    struct watcher *watcher = context;
    const struct process_event event = {.kind = PROCESS_EVENTS_LOST, .time = from, .lost_until = until};

    target_note_lost_records(watcher->target);
    TRY_ALLOC(VECTOR_PUSH(&watcher->events, event));
    return NULL;
}

/* With the lock held. */
static void drain(struct watcher *watcher, uint64_t *horizon)
{
    const struct sideband_visitor visitor = {.record = on_record, .loss = on_loss, .context = watcher};

    if (!watcher->error)
        watcher->error = sideband_drain(watcher->sideband, &visitor, horizon);
    watcher->stopping |= watcher->error != NULL;
    if (sideband_has_waiting(watcher->sideband))
        eventfd_write(watcher->wake_fd, 1);
}

static void *watch(void *context)
{
    struct watcher *watcher = context;
    uint64_t horizon = 0, idle_wakes = 0, saw_target_at = 0;

    /* It needs little time, but needs it at once, also when the targets keep every CPU busy. */
    setpriority(PRIO_PROCESS, (id_t)gettid(), -15);
    for (bool stopping = false; !stopping;) {
        struct epoll_event ready[16];
        const uint64_t previous = horizon;

        epoll_wait(watcher->epoll, ready, ARRAY_SIZE(ready), -1);
        pthread_mutex_lock(&watcher->lock);
        watcher->saw_target = false;
        if (!watcher->stopping)
            drain(watcher, &horizon);
        stopping = watcher->stopping;
        if (watcher->saw_target && !watcher->is_ready)
            watcher->is_ready = !eventfd_write(watcher->ready_fd, 1);
        idle_wakes = watcher->saw_target || horizon - previous > MILLISECOND ? 0 : idle_wakes + 1;
        saw_target_at = watcher->saw_target ? horizon : saw_target_at;

        /* A target that has just forked or mapped a file is likely to do more, and may soon be gone. */
        const bool is_target_active = horizon <= saw_target_at + watcher->nap / 4;
        const uint64_t nap = is_target_active ? watcher->nap / 10 : watcher->nap;
        pthread_mutex_unlock(&watcher->lock);

        /* Waking us costs the waker, so a flood of records from untraced processes is read in batches. */
        if (!stopping && (nap || idle_wakes > 16))
            nanosleep(&(struct timespec){.tv_nsec = (long)(nap ?: MILLISECOND / 2)}, NULL);
    }
    return NULL;
}

/*
 * Once a process has threads, each doubling of its descriptor table waits for an RCU grace period. That is
 * long enough for several programs to come and go unopened, so the table is grown before there are any.
 */
static void grow_descriptor_table(void)
{
    close(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, (int)MIN(sysconf(_SC_OPEN_MAX), RESERVED_DESCRIPTORS) - 1));
}

void watcher_prepare(void)
{
    grow_descriptor_table();
    build_id_leak_prepare();
}

struct error *watcher_start(const struct target *target, struct module_cache *modules,
                            struct watcher **result)
{
    AUTO(watcher) struct watcher *watcher = malloc(sizeof(*watcher));

    TRY_ALLOC(watcher);
    *watcher = (struct watcher){
        .target = target,
        .modules = modules,
        .epoll = epoll_create1(EPOLL_CLOEXEC),
        .wake_fd = eventfd(0, EFD_CLOEXEC),
        .ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (watcher->epoll < 0 || watcher->wake_fd < 0 || watcher->ready_fd < 0 ||
        epoll_ctl(watcher->epoll, EPOLL_CTL_ADD, watcher->wake_fd,
                  &(struct epoll_event){.events = EPOLLIN | EPOLLET}))
        return error_errno(errno, "cannot wait for mapping records");
    TRY(sideband_open(target, watcher->epoll, &watcher->sideband));

    const int code = pthread_create(&watcher->thread, NULL, watch, watcher);
    if (code)
        return error_errno(code, "cannot start a thread");
    watcher->has_thread = true;
    *result = TAKE(watcher);
    return NULL;
}

void watcher_free(struct watcher *watcher)
{
    if (!watcher)
        return;
    if (watcher->has_thread) {
        pthread_mutex_lock(&watcher->lock);
        watcher->stopping = true;
        pthread_mutex_unlock(&watcher->lock);
        eventfd_write(watcher->wake_fd, 1);
        pthread_join(watcher->thread, NULL);
    }
    close_if_open(&watcher->epoll);
    close_if_open(&watcher->wake_fd);
    close_if_open(&watcher->ready_fd);
    sideband_free(watcher->sideband);
    free(watcher->events.items);
    error_free(watcher->error);
    free(watcher);
}

void watcher_relax(struct watcher *watcher, uint64_t nap)
{
    pthread_mutex_lock(&watcher->lock);
    watcher->nap = nap;
    pthread_mutex_unlock(&watcher->lock);
}

int watcher_ready_fd(const struct watcher *watcher)
{
    return watcher->ready_fd;
}

struct error *watcher_collect(struct watcher *watcher, struct process_events *events, uint64_t *horizon)
{
    const struct process_events emptied = {.items = events->items, .capacity = events->capacity};

    pthread_mutex_lock(&watcher->lock);
    drain(watcher, horizon);
    if (watcher->is_ready)
        watcher->is_ready = eventfd_read(watcher->ready_fd, &(eventfd_t){0});
    *events = watcher->events;
    watcher->events = emptied;
    struct error *error = TAKE(watcher->error);
    pthread_mutex_unlock(&watcher->lock);
    return error;
}
