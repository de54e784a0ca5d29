#include "process/process_table.h"

#define STILL_RUNNING UINT64_MAX

/* A pid, from a fork or exec to the next exec or the exit. */
struct life {
    uint64_t begin;
    uint64_t end;
    struct address_space *space;
    /*
     * The process that was already running when events began, and whose earlier mappings this one has:
     * itself or an ancestor. 0 once a snapshot or an exec has left nothing unknown.
     */
    uint32_t origin;
    uint64_t origin_time; /* a moment in the origin's life */
    bool snapshot_failed; /* so its children need their own */
    bool was_missing;     /* at the last pruning */
    struct life *previous;
};

static void free_lives(struct life *life)
{
    while (life) {
        struct life *previous = life->previous;

        address_space_free(life->space);
        free(life);
        life = previous;
    }
}

void process_table_deinit(struct process_table *table)
{
    MAP_FOR_EACH (slot, &table->newest_by_pid)
        free_lives(slot->value);
    map_deinit(&table->newest_by_pid);
}

static struct life *life_at(const struct process_table *table, uint32_t pid, uint64_t time)
{
    struct life *life = map_get(&table->newest_by_pid, pid);

    while (life && life->begin > time)
        life = life->previous;
    return life && time < life->end ? life : NULL;
}

static void end_life(struct life *life, uint64_t time)
{
    if (life && time < life->end) {
        life->end = time;
        address_space_end(life->space, time);
    }
}

/* Takes over `value.space`, which may be NULL for want of memory. Returns NULL if memory ran out. */
static struct life *begin_life(struct process_table *table, uint32_t pid, struct life value)
{
    struct life *life = malloc(sizeof(*life));

    value.previous = map_get(&table->newest_by_pid, pid);
    value.end = STILL_RUNNING;
    if (!life || !value.space || !map_put(&table->newest_by_pid, pid, life)) {
        address_space_free(value.space);
        free(life);
        return NULL;
    }
    end_life(value.previous, value.begin);
    *life = value;
    return life;
}

/* The time since which no event about `pid` can have been missed, for a pid with no running life. */
static uint64_t quiet_since(const struct process_table *table, uint32_t pid)
{
    const struct life *last = map_get(&table->newest_by_pid, pid);

    return MAX(table->no_loss_since, last ? last->end : 0);
}

/* Returns the running life of `pid`. One that we did not see begin has mappings that we do not know. */
static struct life *running_life(struct process_table *table, uint32_t pid)
{
    struct life *life = map_get(&table->newest_by_pid, pid);
    if (life && life->end == STILL_RUNNING)
        return life;

    const uint64_t begin = quiet_since(table, pid);
    return begin_life(
        table, pid,
        (struct life){.begin = begin, .space = address_space_new(), .origin = pid, .origin_time = begin});
}

static struct error *apply_fork(struct process_table *table, const struct process_event *event)
{
    const struct life *parent = running_life(table, event->parent);
    TRY_ALLOC(parent);

    const struct life child = {
        .begin = event->time,
        .space = address_space_fork(parent->space, event->time),
        .origin = parent->origin,
        .origin_time = parent->origin_time,
    };
    TRY_ALLOC(begin_life(table, event->pid, child));
    return NULL;
}

struct error *process_table_apply(struct process_table *table, const struct process_event *event)
{
    struct life *life;

    /* What got through during a loss has holes around it. */
    if (event->time < table->no_loss_since && event->kind != PROCESS_EVENTS_LOST)
        return NULL;

    switch (event->kind) {
    case PROCESS_FORKED:
        return apply_fork(table, event);
    case PROCESS_REPLACED:
        end_life(map_get(&table->newest_by_pid, event->pid), event->time);
        break;
    case PROCESS_EXECED:
        TRY_ALLOC(
            begin_life(table, event->pid, (struct life){.begin = event->time, .space = address_space_new()}));
        break;
    case PROCESS_MAPPED:
        TRY_ALLOC(life = running_life(table, event->pid));
        return address_space_map(life->space, &event->mapping, event->time);
    case PROCESS_SNAPSHOT:
        break;
    case PROCESS_EVENTS_LOST:
        MAP_FOR_EACH (slot, &table->newest_by_pid)
            end_life(slot->value, event->time);
        table->no_loss_since = MAX(table->no_loss_since, event->lost_until);
        break;
    }
    return NULL;
}

const struct address_space *process_table_find(const struct process_table *table, uint32_t pid, uint64_t time)
{
    const struct life *life = life_at(table, pid, time);

    return life ? life->space : NULL;
}

uint32_t process_table_snapshot_wanted(const struct process_table *table, uint32_t pid, uint64_t time)
{
    const struct life *life = life_at(table, pid, time);
    if (!life)
        return time >= quiet_since(table, pid) ? pid : 0;
    if (!life->origin)
        return 0;

    /* The origin is the better source: it tends to outlive its children, and serves them all. */
    const struct life *origin = life_at(table, life->origin, life->origin_time);
    if (origin && origin->origin && origin->end == STILL_RUNNING)
        return life->origin;
    if (origin && !origin->origin && !origin->snapshot_failed)
        return 0;
    return life->end == STILL_RUNNING ? pid : 0;
}

struct error *process_table_fill(struct process_table *table, uint32_t pid, uint64_t time,
                                 const struct mapping *mappings, size_t count)
{
    struct life *life = running_life(table, pid);

    TRY_ALLOC(life);
    if (life->begin > time)
        return NULL;
    life->origin = 0;
    life->snapshot_failed = count == 0;
    for (size_t i = 0; i < count; i++)
        TRY(address_space_fill(life->space, &mappings[i]));
    return NULL;
}

struct error *process_table_list_grown(const struct process_table *table, struct pid_list *pids)
{
    MAP_FOR_EACH (slot, &table->newest_by_pid) {
        const struct life *life = slot->value;

        if (life->end == STILL_RUNNING && address_space_has_grown(life->space))
            TRY_ALLOC(VECTOR_PUSH(pids, (uint32_t)slot->key));
    }
    return NULL;
}

struct error *process_table_retain(struct process_table *table, uint32_t pid, const struct mappings *present,
                                   uint64_t begun, uint64_t time)
{
    const struct life *life = life_at(table, pid, begun);

    return life && life->end == STILL_RUNNING ? address_space_retain(life->space, present, begun, time)
                                              : NULL;
}

struct error *process_table_prune(struct process_table *table, bool (*exists)(uint32_t pid), uint64_t now,
                                  uint64_t horizon)
{
    AUTO_VECTOR VECTOR(uint64_t) forgotten = { 0 };

    MAP_FOR_EACH (slot, &table->newest_by_pid) {
        struct life *life = slot->value;

        /* Not at once: its last events may still be on their way to the table. */
        if (life->was_missing)
            end_life(life, now);
        life->was_missing = life->end == STILL_RUNNING && !exists((uint32_t)slot->key);
        if (life->end < horizon)
            TRY_ALLOC(VECTOR_PUSH(&forgotten, slot->key));
        TRY(address_space_forget(life->space, horizon));
        while (life->previous && life->previous->end >= horizon)
            life = life->previous;
        free_lives(TAKE(life->previous));
    }
    VECTOR_FOR_EACH (pid, &forgotten)
        free_lives(map_remove(&table->newest_by_pid, *pid));
    return NULL;
}

void process_table_visit_modules(const struct process_table *table,
                                 void (*visit)(const struct module *module))
{
    MAP_FOR_EACH (slot, &table->newest_by_pid)
        for (const struct life *life = slot->value; life; life = life->previous)
            address_space_visit_modules(life->space, visit);
}
