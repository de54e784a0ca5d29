#include "process/process_table.h"

#define STILL_RUNNING UINT64_MAX

/* A pid, from a fork or exec to the next exec or the exit. */
struct process {
    uint64_t begin;
    uint64_t end;
    struct address_space *space;
    /*
     * The process that was already running when events began, and whose earlier mappings this one has:
     * itself or an ancestor. 0 once a snapshot or an exec has left nothing unknown.
     */
    uint32_t origin;
    uint64_t origin_time; /* a time at which the origin was running */
    bool snapshot_failed; /* so its children need their own */
    bool was_missing;     /* at the last pruning */
    struct process *previous;
};

static void free_processes(struct process *process)
{
    while (process) {
        struct process *previous = process->previous;

        address_space_free(process->space);
        free(process);
        process = previous;
    }
}

void process_table_deinit(struct process_table *table)
{
    MAP_FOR_EACH (slot, &table->newest_by_pid)
        free_processes(slot->value);
    map_deinit(&table->newest_by_pid);
}

static struct process *process_at(const struct process_table *table, uint32_t pid, uint64_t time)
{
    struct process *process = map_get(&table->newest_by_pid, pid);

    while (process && process->begin > time)
        process = process->previous;
    return process && time < process->end ? process : NULL;
}

static void end_process(struct process *process, uint64_t time)
{
    if (process && time < process->end) {
        process->end = time;
        address_space_end(process->space, time);
    }
}

/* Takes over `value.space`, which may be NULL for want of memory. Returns NULL if memory ran out. */
static struct process *begin_process(struct process_table *table, uint32_t pid, struct process value)
{
    struct process *process = malloc(sizeof(*process));

    value.previous = map_get(&table->newest_by_pid, pid);
    value.end = STILL_RUNNING;
    if (!process || !value.space || !map_put(&table->newest_by_pid, pid, process)) {
        address_space_free(value.space);
        free(process);
        return NULL;
    }
    end_process(value.previous, value.begin);
    *process = value;
    return process;
}

/* For a pid that is not running: returns the time since which no event about it can have been missed. */
static uint64_t complete_since(const struct process_table *table, uint32_t pid)
{
    const struct process *last = map_get(&table->newest_by_pid, pid);

    return MAX(table->no_loss_since, last ? last->end : 0);
}

/* Returns the running process with `pid`, adding it if need be. One added here has unknown mappings. */
static struct process *running_process(struct process_table *table, uint32_t pid)
{
    struct process *process = map_get(&table->newest_by_pid, pid);
    if (process && process->end == STILL_RUNNING)
        return process;

    const uint64_t begin = complete_since(table, pid);
    return begin_process(
        table, pid,
        (struct process){.begin = begin, .space = address_space_new(), .origin = pid, .origin_time = begin});
}

static struct error *apply_fork(struct process_table *table, const struct process_event *event)
{
    const struct process *parent = running_process(table, event->parent);
    TRY_ALLOC(parent);

    const struct process child = {
        .begin = event->time,
        .space = address_space_fork(parent->space, event->time),
        .origin = parent->origin,
        .origin_time = parent->origin_time,
    };
    TRY_ALLOC(begin_process(table, event->pid, child));
    return NULL;
}

struct error *process_table_apply(struct process_table *table, const struct process_event *event)
{
    struct process *process;

    /* Events that arrived during a loss are incomplete, so they are ignored. */
    if (event->time < table->no_loss_since && event->kind != PROCESS_EVENTS_LOST)
        return NULL;

    switch (event->kind) {
    case PROCESS_FORKED:
        return apply_fork(table, event);
    case PROCESS_REPLACED:
        end_process(map_get(&table->newest_by_pid, event->pid), event->time);
        break;
    case PROCESS_EXECED:
        TRY_ALLOC(begin_process(table, event->pid,
                                (struct process){.begin = event->time, .space = address_space_new()}));
        break;
    case PROCESS_MAPPED:
        TRY_ALLOC(process = running_process(table, event->pid));
        return address_space_map(process->space, &event->mapping, event->time);
    case PROCESS_THREAD_NAMED:
    case PROCESS_SNAPSHOT:
        break;
    case PROCESS_EVENTS_LOST:
        MAP_FOR_EACH (slot, &table->newest_by_pid)
            end_process(slot->value, event->time);
        table->no_loss_since = MAX(table->no_loss_since, event->lost_until);
        break;
    }
    return NULL;
}

const struct address_space *process_table_find(const struct process_table *table, uint32_t pid, uint64_t time)
{
    const struct process *process = process_at(table, pid, time);

    return process ? process->space : NULL;
}

uint32_t process_table_snapshot_wanted(const struct process_table *table, uint32_t pid, uint64_t time)
{
    const struct process *process = process_at(table, pid, time);
    if (!process)
        return time >= complete_since(table, pid) ? pid : 0;
    if (!process->origin)
        return 0;

    /* The origin is the better source: it tends to outlive its children, and serves them all. */
    const struct process *origin = process_at(table, process->origin, process->origin_time);
    if (origin && origin->origin && origin->end == STILL_RUNNING)
        return process->origin;
    if (origin && !origin->origin && !origin->snapshot_failed)
        return 0;
    return process->end == STILL_RUNNING ? pid : 0;
}

struct error *process_table_fill(struct process_table *table, uint32_t pid, uint64_t time,
                                 const struct mapping *mappings, size_t count)
{
    struct process *process = running_process(table, pid);

    TRY_ALLOC(process);
    if (process->begin > time)
        return NULL;
    process->origin = 0;
    process->snapshot_failed = count == 0;
    for (size_t i = 0; i < count; i++)
        TRY(address_space_fill(process->space, &mappings[i]));
    return NULL;
}

struct error *process_table_list_grown(const struct process_table *table, struct pid_list *pids)
{
    MAP_FOR_EACH (slot, &table->newest_by_pid) {
        const struct process *process = slot->value;

        if (process->end == STILL_RUNNING && address_space_has_grown(process->space))
            TRY_ALLOC(VECTOR_PUSH(pids, (uint32_t)slot->key));
    }
    return NULL;
}

struct error *process_table_retain(struct process_table *table, uint32_t pid, const struct mappings *present,
                                   uint64_t begun, uint64_t time)
{
    const struct process *process = process_at(table, pid, begun);

    return process && process->end == STILL_RUNNING
               ? address_space_retain(process->space, present, begun, time)
               : NULL;
}

struct error *process_table_prune(struct process_table *table, bool (*exists)(uint32_t pid), uint64_t now,
                                  uint64_t horizon)
{
    AUTO_VECTOR VECTOR(uint64_t) forgotten = { 0 };

    MAP_FOR_EACH (slot, &table->newest_by_pid) {
        struct process *process = slot->value;

        /* Not at once: its last events may still be on their way to the table. */
        if (process->was_missing)
            end_process(process, now);
        process->was_missing = process->end == STILL_RUNNING && !exists((uint32_t)slot->key);
        if (process->end < horizon)
            TRY_ALLOC(VECTOR_PUSH(&forgotten, slot->key));
        TRY(address_space_forget(process->space, horizon));
        while (process->previous && process->previous->end >= horizon)
            process = process->previous;
        free_processes(TAKE(process->previous));
    }
    VECTOR_FOR_EACH (pid, &forgotten)
        free_processes(map_remove(&table->newest_by_pid, *pid));
    return NULL;
}

void process_table_visit_modules(const struct process_table *table,
                                 void (*visit)(const struct module *module))
{
    MAP_FOR_EACH (slot, &table->newest_by_pid)
        for (const struct process *process = slot->value; process; process = process->previous)
            address_space_visit_modules(process->space, visit);
}
