#include "sample/wait_causes.h"

#include "base/cleanup.h"
#include "base/hash.h"

enum {
    MAX_TOTALS = 65536,
};

const char *cause_kind_name(enum cause_kind kind)
{
    static const char *const names[] = {"throttled", "task", "idle", "unknown", "others"};

    return names[kind];
}

static int largest_first(const void *left, const void *right)
{
    const struct wait_cause *a = left, *b = right;

    return COMPARE(b->time, a->time) ?: COMPARE(a->kind, b->kind) ?: COMPARE(a->pid, b->pid);
}

static void add_cause(struct wait_causes *causes, struct wait_cause cause)
{
    struct wait_cause *known = causes->items, *end = known + causes->count;

    while (known < end &&
           (known->kind != cause.kind || known->tid != cause.tid || strcmp(known->name, cause.name) != 0))
        known++;
    if (known < end)
        known->time += cause.time;
    else if (cause.time)
        causes->items[causes->count++] = cause;
}

static struct wait_cause cause_of_turn(const struct cpu_turn *turn, uint64_t time)
{
    struct wait_cause cause = {CAUSE_TASK, turn->pid, turn->tid, "", time};

    if (turn->pid == CPU_WAS_IDLE || turn->pid == CPU_WAS_UNSEEN)
        return (struct wait_cause){.kind = turn->pid == CPU_WAS_IDLE ? CAUSE_IDLE : CAUSE_UNKNOWN,
                                   .time = time};
    memcpy(cause.name, turn->name, NAME_SIZE);
    return cause;
}

/* Returns how much of the stay the history covers. The oldest turn may have been half overwritten. */
static uint64_t add_turns(const struct queue_stay *stay, const struct cpu_history *history,
                          struct wait_causes *causes)
{
    uint64_t covered = 0;

    for (uint64_t age = 0; age < CPU_HISTORY_TURNS - 2; age++) {
        const struct cpu_turn *turn = &history->turns[(history->newest - age) % CPU_HISTORY_TURNS];
        const uint64_t began = history->turns[(history->newest - age - 1) % CPU_HISTORY_TURNS].until;
        const uint64_t from = MAX(began, stay->from), until = MIN(turn->until, stay->until);

        if (from < until) {
            add_cause(causes, cause_of_turn(turn, until - from));
            covered += until - from;
        }
    }
    return covered;
}

/* The part of the wait that the history covers stands for all that was not throttled. */
void wait_causes_find(const struct slow_wait *wait, const struct cpu_history *history,
                      struct wait_causes *causes)
{
    const uint64_t queued = wait->length - wait->throttled;
    uint64_t rest = queued;

    causes->count = 0;

    const uint64_t covered = add_turns(&wait->stay, history, causes);
    for (size_t i = 0; covered && i < causes->count; i++) {
        causes->items[i].time = (uint64_t)((__uint128_t)causes->items[i].time * queued / covered);
        rest -= causes->items[i].time;
    }
    if (covered)
        causes->items[0].time += rest;
    else
        add_cause(causes, (struct wait_cause){.kind = CAUSE_UNKNOWN, .time = rest});
    add_cause(causes, (struct wait_cause){.kind = CAUSE_THROTTLED, .time = wait->throttled});
    qsort(causes->items, causes->count, sizeof(*causes->items), largest_first);
}

void cause_totals_deinit(struct cause_totals *totals)
{
    map_deinit_with_values(&totals->by_key);
}

static uint64_t key_of(const struct wait_cause *cause)
{
    return hash_bytes(cause->name, strlen(cause->name)) ^ hash_word((uint64_t)cause->kind << 32 | cause->pid);
}

static bool add_to_total(struct cause_totals *totals, struct wait_cause cause)
{
    if (cause.kind == CAUSE_TASK && totals->by_key.count >= MAX_TOTALS &&
        !map_get(&totals->by_key, key_of(&cause)))
        cause = (struct wait_cause){.kind = CAUSE_OTHERS, .time = cause.time};

    struct wait_cause *total = map_get(&totals->by_key, key_of(&cause));
    if (total) {
        total->time += cause.time;
        return true;
    }

    AUTO_FREE struct wait_cause *added = malloc(sizeof(*added));
    if (!added || !map_put(&totals->by_key, key_of(&cause), added))
        return false;
    cause.tid = 0;
    *TAKE(added) = cause;
    return true;
}

bool cause_totals_add(struct cause_totals *totals, const struct wait_causes *causes)
{
    for (size_t i = 0; i < causes->count; i++)
        if (!add_to_total(totals, causes->items[i]))
            return false;
    return true;
}

bool cause_totals_list(const struct cause_totals *totals, size_t most, struct cause_list *list)
{
    struct wait_cause others = {.kind = CAUSE_OTHERS};

    MAP_FOR_EACH (slot, &totals->by_key) {
        const struct wait_cause *total = slot->value;

        if (total->kind == CAUSE_OTHERS)
            others.time = total->time;
        else if (!VECTOR_PUSH(list, *total))
            return false;
    }
    VECTOR_SORT(list, largest_first);
    while (list->count > most)
        others.time += list->items[--list->count].time;
    return !others.time || VECTOR_PUSH(list, others);
}
