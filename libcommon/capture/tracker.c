#include "capture/tracker.h"

#include "base/clock.h"
#include "capture/watcher.h"

#define SNAPSHOT_BUDGET (20 * MILLISECOND)
#define PRUNE_INTERVAL (500 * MILLISECOND)

struct tracker {
    int proc;
    struct module_cache *modules;
    struct module_listener listener;
    struct process_listener processes;
    struct watcher *watcher;
    struct process_table table;
    struct process_events events;
    uint64_t horizon; /* the table has every event up to here */
    uint64_t pruned_at;
    uint64_t overflows;
    struct pid_list to_snapshot;
    VECTOR(struct mapping) snapshot;
};

struct error *tracker_start(const struct target *target, struct module_listener listener,
                            struct process_listener processes, struct tracker **result)
{
    AUTO(tracker) struct tracker *tracker = calloc(1, sizeof(*tracker));

    TRY_ALLOC(tracker);
    tracker->proc = target_proc(target);
    tracker->listener = listener;
    tracker->processes = processes;
    TRY(module_cache_new(tracker->proc, &tracker->modules));
    /* Events first, snapshots second: then nothing falls between them. */
    TRY(watcher_start(target, tracker->modules, &tracker->watcher));
    TRY(target_list_running(target, &tracker->to_snapshot));
    TRY(tracker_tend(tracker, 0));
    *result = TAKE(tracker);
    return NULL;
}

void tracker_free(struct tracker *tracker)
{
    if (!tracker)
        return;
    watcher_free(tracker->watcher);
    process_table_deinit(&tracker->table);
    module_cache_free(tracker->modules);
    free(tracker->events.items);
    free(tracker->to_snapshot.items);
    free(tracker->snapshot.items);
    free(tracker);
}

int tracker_news(const struct tracker *tracker)
{
    return watcher_news(tracker->watcher);
}

static struct error *tell(const struct tracker *tracker, const struct process_event *event)
{
    return tracker->processes.on_event(tracker->processes.context, event);
}

struct error *tracker_catch_up(struct tracker *tracker)
{
    TRY(watcher_collect(tracker->watcher, &tracker->events, &tracker->horizon));
    VECTOR_FOR_EACH (event, &tracker->events) {
        tracker->overflows += event->kind == PROCESS_EVENTS_LOST;
        TRY(process_table_apply(&tracker->table, event));
        TRY(tell(tracker, event));
        /* What it has from its parent may not be known yet. */
        if (event->kind == PROCESS_FORKED && tracker_has_work(tracker))
            TRY_ALLOC(VECTOR_PUSH(&tracker->to_snapshot, event->pid));
    }
    return NULL;
}

static struct error *add_to_snapshot(void *context, const struct mapping_record *record)
{
    struct tracker *tracker = context;
    struct mapping mapping;

    TRY(module_cache_resolve(tracker->modules, record, &mapping));
    TRY_ALLOC(VECTOR_PUSH(&tracker->snapshot, mapping));
    return NULL;
}

static bool may_be_generated(const struct mapping *mapping)
{
    return !mapping->module || (!mapping->module->object && !mapping->module->special);
}

static struct error *take_snapshot(struct tracker *tracker, uint32_t pid)
{
    const uint64_t begun = clock_now();

    tracker->snapshot.count = 0;
    TRY(procfs_visit_mappings(tracker->proc, pid, add_to_snapshot, tracker));
    TRY(tracker_catch_up(tracker));
    TRY(process_table_fill(&tracker->table, pid, begun, tracker->snapshot.items, tracker->snapshot.count));
    /* Code in no file is named from elsewhere, which the listener must reach while the process lives. */
    VECTOR_FOR_EACH (mapping, &tracker->snapshot)
        if (may_be_generated(mapping))
            TRY(tell(tracker, &(struct process_event){
                                  .kind = PROCESS_MAPPED, .pid = pid, .time = begun, .mapping = *mapping}));
    return tell(tracker, &(struct process_event){.kind = PROCESS_SNAPSHOT, .pid = pid});
}

struct error *tracker_find(struct tracker *tracker, uint32_t pid, uint64_t time,
                           const struct address_space **space)
{
    if (time > tracker->horizon)
        TRY(tracker_catch_up(tracker));

    /* An ancestor's snapshot, and if that fails the process's own. */
    for (int tries = 0; tries < 2; tries++) {
        const uint32_t wanted = process_table_snapshot_wanted(&tracker->table, pid, time);

        if (!wanted)
            break;
        TRY(take_snapshot(tracker, wanted));
    }
    *space = process_table_find(&tracker->table, pid, time);
    return NULL;
}

struct error *tracker_tend(struct tracker *tracker, uint64_t oldest_needed)
{
    const uint64_t now = clock_now();
    const struct address_space *space;

    while (tracker_has_work(tracker) && clock_now() - now < SNAPSHOT_BUDGET) {
        const uint32_t pid = tracker->to_snapshot.items[--tracker->to_snapshot.count];

        TRY(tracker_find(tracker, pid, clock_now(), &space));
        TRY(tell(tracker, &(struct process_event){.kind = PROCESS_SNAPSHOT, .pid = pid}));
    }
    if (now - tracker->pruned_at < PRUNE_INTERVAL)
        return NULL;
    tracker->pruned_at = now;
    TRY(tracker_catch_up(tracker));
    TRY(process_table_prune(&tracker->table, process_exists, now, oldest_needed));
    process_table_visit_modules(&tracker->table, module_cache_mark);
    return module_cache_sweep(tracker->modules, oldest_needed, &tracker->listener);
}

struct error *tracker_purge(struct tracker *tracker, uint64_t oldest_needed,
                            const struct module_listener *listener)
{
    TRY(tracker_catch_up(tracker));
    process_table_visit_modules(&tracker->table, module_cache_mark);
    return module_cache_purge(tracker->modules, oldest_needed, listener);
}

bool tracker_has_work(const struct tracker *tracker)
{
    return tracker->to_snapshot.count;
}

uint64_t tracker_overflows(const struct tracker *tracker)
{
    return tracker->overflows;
}
