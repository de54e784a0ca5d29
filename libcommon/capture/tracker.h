/* Keeps a process table up to date: from the watcher's events, and from /proc for what was already
 * running. */
#pragma once

#include "capture/target.h"
#include "process/module_cache.h"
#include "process/process_table.h"

struct tracker;

/* Is notified of each event once the table has it, and of each snapshot. */
struct process_listener {
    struct error *(*on_event)(void *context, const struct process_event *event);
    void *context;
};

/* `target` must outlive the tracker, and the tracker every frame that is found through it. */
struct error *tracker_start(const struct bpf_object *bpf, const struct target *target,
                            struct module_listener listener, struct process_listener processes,
                            struct tracker **result);
void tracker_free(struct tracker *tracker);
DEFINE_AUTO(tracker)

/* Returns a descriptor that is readable while tracker_catch_up() has something to do. */
int tracker_ready_fd(const struct tracker *tracker);

/* Brings the table up to the present. */
struct error *tracker_catch_up(struct tracker *tracker);

/* Finds the address space that `pid` had at `time`; NULL if that is not known. Valid until tracker_poll(). */
struct error *tracker_find(struct tracker *tracker, uint32_t pid, uint64_t time,
                           const struct address_space **space);

/*
 * Does the work that no event waits for: snapshots targets before they can exit, forgets dead processes, and
 * closes their files. No event older than `oldest_needed` may be looked up afterwards.
 */
struct error *tracker_poll(struct tracker *tracker, uint64_t oldest_needed);

/* As module_cache_purge(), for the modules that no address space has either. */
struct error *tracker_purge(struct tracker *tracker, uint64_t oldest_needed,
                            const struct module_listener *listener);

/* Whether tracker_poll() stopped early, so as not to hold up events. */
bool tracker_has_work(const struct tracker *tracker);

/* Returns how often the kernel has had more mapping records than there was room for. */
uint64_t tracker_overflows(const struct tracker *tracker);

/* See watcher_relax(). */
void tracker_relax(struct tracker *tracker, uint64_t nap);
