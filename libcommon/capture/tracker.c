#include "capture/tracker.h"

#include "base/clock.h"
#include "capture/code_moves.h"
#include "capture/watcher.h"
#include "process/snapshot.h"

#define SNAPSHOT_BUDGET (20 * MILLISECOND)
#define PRUNE_INTERVAL (500 * MILLISECOND)

struct tracker {
    int proc;
    struct module_cache *modules;
    struct module_listener listener;
    struct process_listener processes;
    struct watcher *watcher;
    struct code_moves moves;
    struct process_table table;
    struct process_events events;
    uint64_t horizon;       /* the table has every event up to here, ... */
    uint64_t certain_until; /* ... and no later one can change what it says up to here */
    uint64_t pruned_at;
    uint64_t overflows;
    struct pid_list to_snapshot;
    struct mappings snapshot;
};

struct error *tracker_start(const struct bpf_object *bpf, const struct target *target,
                            struct module_listener listener, struct process_listener processes,
                            struct tracker **result)
{
    AUTO(tracker) struct tracker *tracker = calloc(1, sizeof(*tracker));

    TRY_ALLOC(tracker);
    tracker->proc = target_proc(target);
    tracker->listener = listener;
    tracker->processes = processes;
    TRY(module_cache_new(tracker->proc, &tracker->modules));
    /* Events first, snapshots second: then nothing falls between them. */
    TRY(watcher_start(target, tracker->modules, &tracker->watcher));
    TRY(code_moves_init(&tracker->moves, bpf));
    TRY(target_list_running(target, &tracker->to_snapshot));
    TRY(tracker_poll(tracker, 0));
    *result = TAKE(tracker);
    return NULL;
}

void tracker_free(struct tracker *tracker)
{
    if (!tracker)
        return;
    watcher_free(tracker->watcher);
    code_moves_deinit(&tracker->moves);
    process_table_deinit(&tracker->table);
    module_cache_free(tracker->modules);
    free(tracker->events.items);
    free(tracker->to_snapshot.items);
    free(tracker->snapshot.items);
    free(tracker);
}

void tracker_relax(struct tracker *tracker, uint64_t nap)
{
    watcher_relax(tracker->watcher, nap);
}

int tracker_ready_fd(const struct tracker *tracker)
{
    return watcher_ready_fd(tracker->watcher);
}

static struct error *notify(const struct tracker *tracker, const struct process_event *event)
{
    return tracker->processes.on_event(tracker->processes.context, event);
}

static struct error *apply(struct tracker *tracker, const struct process_event *event)
{
    tracker->overflows += event->kind == PROCESS_EVENTS_LOST;
    TRY(process_table_apply(&tracker->table, event));
    TRY(notify(tracker, event));
    /* The mappings that it inherits may not be known yet. */
    if (event->kind == PROCESS_FORKED && tracker_has_work(tracker))
        TRY_ALLOC(VECTOR_PUSH(&tracker->to_snapshot, event->pid));
    return NULL;
}

/* Anonymous memory that takes the place of a file's code may be a copy of it. */
static struct error *apply_anonymous(struct tracker *tracker, struct process_event event)
{
    const struct address_space *space = process_table_find(&tracker->table, event.pid, event.time);
    const struct mapping whole = event.mapping;
    AUTO_VECTOR struct mappings copies = {0};
    struct mapping file;
    uint64_t done = whole.start;

    if (address_space_find_file(space, &whole, &file) && text_copy_check(event.pid, &file))
        TRY(snapshot_text_copies(tracker->proc, tracker->modules, event.pid, &copies));
    VECTOR_FOR_EACH (copy, &copies) {
        const struct mapping parts[] = {mapping_clip(whole, done, copy->start),
                                        mapping_clip(*copy, whole.start, whole.end)};

        for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
            event.mapping = parts[i];
            if (parts[i].start < parts[i].end)
                TRY(apply(tracker, &event));
        }
        done = copy->end;
    }
    event.mapping = mapping_clip(whole, done, whole.end);
    return event.mapping.start < event.mapping.end ? apply(tracker, &event) : NULL;
}

static struct error *apply_event(struct tracker *tracker, const struct process_event *event)
{
    if (event->kind != PROCESS_MAPPED)
        return apply(tracker, event);
    if (event->mapping.read_at > tracker->horizon)
        tracker->certain_until = MIN(tracker->certain_until, event->time - 1);
    return event->mapping.module ? apply(tracker, event) : apply_anonymous(tracker, *event);
}

static struct error *apply_moves(struct tracker *tracker, uint64_t until)
{
    for (struct process_event event; code_moves_next(&tracker->moves, &tracker->table, until, &event);)
        TRY(apply_event(tracker, &event));
    return NULL;
}

struct error *tracker_catch_up(struct tracker *tracker)
{
    TRY(watcher_collect(tracker->watcher, &tracker->events, &tracker->horizon));
    TRY(code_moves_read(&tracker->moves));
    tracker->certain_until = tracker->horizon;
    VECTOR_FOR_EACH (event, &tracker->events) {
        TRY(apply_moves(tracker, event->time));
        TRY(apply_event(tracker, event));
    }
    return apply_moves(tracker, tracker->horizon);
}

static struct error *take_snapshot(struct tracker *tracker, uint32_t pid)
{
    const uint64_t begun = clock_now();

    tracker->snapshot.count = 0;
    TRY(snapshot_take(tracker->proc, tracker->modules, pid, &tracker->snapshot));
    TRY(tracker_catch_up(tracker));
    TRY(process_table_fill(&tracker->table, pid, begun, tracker->snapshot.items, tracker->snapshot.count));
    /* Generated code is named from a perf map, which the listener must open while the process lives. */
    VECTOR_FOR_EACH (mapping, &tracker->snapshot)
        if (!mapping->module)
            TRY(notify(tracker, &(struct process_event){
                                    .kind = PROCESS_MAPPED, .pid = pid, .time = begun, .mapping = *mapping}));
    return notify(tracker, &(struct process_event){.kind = PROCESS_SNAPSHOT, .pid = pid});
}

struct error *tracker_find(struct tracker *tracker, uint32_t pid, uint64_t time,
                           const struct address_space **space)
{
    /* The second round moves the horizon past the time when the first round's files were read. */
    for (int round = 0; round < 2 && time > tracker->certain_until; round++)
        TRY(tracker_catch_up(tracker));
    TRY(module_cache_find_rewritten(tracker->modules, time));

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

static struct error *add_range(void *ranges, const struct mapping_record *record)
{
    TRY_ALLOC(
        VECTOR_PUSH((struct mappings *)ranges, (struct mapping){.start = record->start, .end = record->end}));
    return NULL;
}

/* A process that maps ever new addresses has probably unmapped the old ones. */
static struct error *find_unmapped(struct tracker *tracker)
{
    AUTO_VECTOR struct pid_list grown = {0};

    TRY(process_table_list_grown(&tracker->table, &grown));
    VECTOR_FOR_EACH (pid, &grown) {
        AUTO_VECTOR struct mappings present = {0};
        const uint64_t begun = clock_now();

        TRY(procfs_visit_mappings(tracker->proc, *pid, add_range, &present));
        TRY(tracker_catch_up(tracker));
        TRY(process_table_retain(&tracker->table, *pid, &present, begun, tracker->horizon));
    }
    return NULL;
}

struct error *tracker_poll(struct tracker *tracker, uint64_t oldest_needed)
{
    const uint64_t now = clock_now();
    const struct address_space *space;

    while (tracker_has_work(tracker) && clock_now() - now < SNAPSHOT_BUDGET) {
        const uint32_t pid = tracker->to_snapshot.items[--tracker->to_snapshot.count];

        TRY(tracker_find(tracker, pid, clock_now(), &space));
        TRY(notify(tracker, &(struct process_event){.kind = PROCESS_SNAPSHOT, .pid = pid, .space = space}));
    }
    if (now - tracker->pruned_at < PRUNE_INTERVAL)
        return NULL;
    tracker->pruned_at = now;
    TRY(tracker_catch_up(tracker));
    /* Also while no event comes, since a file shows only the time of its latest change. */
    TRY(module_cache_find_rewritten(tracker->modules, now));
    TRY(find_unmapped(tracker));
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
