/*
 * A thread that does nothing but read perf's side-band records, so that it opens each mapped file within
 * microseconds, before a short-lived process can exit. Records of processes that are not followed are dropped
 * unread.
 */
#pragma once

#include "capture/target.h"
#include "process/module_cache.h"
#include "process/process_table.h"

NAMED_VECTOR(process_events, struct process_event);

struct watcher;

/* Begins what watcher_start() would have to wait for. Call it before any slow work, and any thread. */
void watcher_prepare(void);

/* `target` and `modules` must outlive the watcher. */
struct error *watcher_start(const struct target *target, struct module_cache *modules,
                            struct watcher **result);
void watcher_free(struct watcher *watcher);
DEFINE_AUTO(watcher)

/* Returns a descriptor that is readable while a followed process has events waiting. */
int watcher_ready_fd(const struct watcher *watcher);

/* Replaces `events` with all that happened since the last call, up to the time that it returns in
 * `horizon`. */
struct error *watcher_collect(struct watcher *watcher, struct process_events *events, uint64_t *horizon);

/* From now on it sleeps for `nap` after records of untraced processes, and for a tenth of that after a
 * target's. A target's process that is gone sooner may leave files unopened. */
void watcher_relax(struct watcher *watcher, uint64_t nap);
