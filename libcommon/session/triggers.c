#include "session/triggers.h"

#include "base/clock.h"
#include "base/file.h"

#define WINDOW SECOND

/* A process's CPU time, in nanoseconds. */
struct usage {
    uint64_t pid;
    uint64_t time;
};

NAMED_VECTOR(usages, struct usage); /* by pid */

struct triggers {
    const struct conditions *conditions;
    const struct target *target;
    const struct target_spec *spec;
    uint64_t read_at; /* 0 before the first reading */
    uint64_t totals[GAUGE_COUNT];
    struct usages usages;
    uint64_t listed_at; /* by CLOCK_BOOTTIME */
};

static const char *const resources[GAUGE_COUNT] = {
    [GAUGE_CPU_PRESSURE] = "cpu", [GAUGE_MEMORY_PRESSURE] = "memory", [GAUGE_IO_PRESSURE] = "io"};

/* Returns the number after `key` in the file's first line, which counts microseconds, as nanoseconds. */
static bool read_total(int directory, const char *path, const char *key, uint64_t *total)
{
    AUTO(stream) FILE *file = file_open_stream(directory, path);
    char line[128];
    const char *found = file && fgets(line, sizeof(line), file) ? strstr(line, key) : NULL;

    if (found)
        *total = strtoull(found + strlen(key), NULL, 10) * MICROSECOND;
    return found;
}

/* The first line is that for "some": the time in which at least one task was stalled. */
static bool read_pressure(const struct triggers *triggers, enum gauge gauge, uint64_t *total)
{
    const int cgroup = target_cgroup_directory(triggers->target);
    char path[32];

    snprintf(path, sizeof(path), cgroup < 0 ? "pressure/%s" : "%s.pressure", resources[gauge]);
    return read_total(cgroup < 0 ? target_proc(triggers->target) : cgroup, path, "total=", total);
}

/* Returns the time that the average CPU has been busy. */
static uint64_t read_system_time(int proc)
{
    static const bool is_busy[] = {true, true, true, false, false, true, true}; /* all but idle and iowait */
    AUTO(stream) FILE *file = file_open_stream(proc, "stat");
    char line[256], *next = line + strlen("cpu");
    uint64_t ticks = 0;

    if (!file || !fgets(line, sizeof(line), file))
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(is_busy); i++)
        ticks += strtoull(next, &next, 10) * is_busy[i];
    return proportion(ticks, SECOND, (uint64_t)(sysconf(_SC_CLK_TCK) * sysconf(_SC_NPROCESSORS_ONLN)));
}

static bool has_usage(const struct usages *usages, uint64_t pid)
{
    const size_t end = VECTOR_UPPER_BOUND(usages, pid, pid);

    return usages->items && end && usages->items[end - 1].pid == pid;
}

/*
 * Adds what the targets have used since the last call. Where children are targets too, one that has ended is
 * found in its parent's time, so the sum over all goes on growing. One that has only now become a target
 * brings no past with it.
 */
static struct error *add_process_times(struct triggers *triggers, uint64_t *total)
{
    const struct target *target = triggers->target;
    const struct pid_list *tids = &triggers->spec->tids;
    const bool has_children = !target_is_fixed(target);
    const uint64_t listed_at = clock_read(CLOCK_BOOTTIME);
    AUTO_VECTOR struct pid_list pids = {0};
    AUTO_VECTOR struct usages usages = {0};
    uint64_t before = 0, after = 0;

    if (!tids->count)
        TRY(procfs_list(target_proc(target), ".", &pids));
    VECTOR_FOR_EACH (id, tids->count ? tids : &pids) {
        struct process_times times;

        if ((!tids->count && !target_follows(target, *id)) ||
            !procfs_read_times(target_proc(target), *id, tids->count, &times))
            continue;

        const struct usage usage = {*id, times.own + (has_children ? times.children : 0)};
        TRY_ALLOC(VECTOR_PUSH(&usages, usage));
        if (has_usage(&triggers->usages, *id) || times.started >= triggers->listed_at)
            after += usage.time;
    }
    VECTOR_SORT_BY(&usages, pid);
    VECTOR_FOR_EACH (usage, &triggers->usages)
        before += has_children || has_usage(&usages, usage->pid) ? usage->time : 0;
    *total += after - MIN(before, after);
    free(triggers->usages.items);
    triggers->usages = usages;
    usages = (struct usages){0};
    triggers->listed_at = listed_at;
    return NULL;
}

/* Leaves `total` as it is while the cgroup is gone. */
static struct error *read_gauge(struct triggers *triggers, enum gauge gauge, uint64_t *total)
{
    const int cgroup = target_cgroup_directory(triggers->target);

    if (gauge != GAUGE_CPU)
        read_pressure(triggers, gauge, total);
    else if (cgroup >= 0)
        read_total(cgroup, "cpu.stat", "usage_usec ", total);
    else if (target_is_everything(triggers->target))
        *total = read_system_time(target_proc(triggers->target)) ?: *total;
    else
        return add_process_times(triggers, total);
    return NULL;
}

struct error *triggers_poll(struct triggers *triggers, uint64_t now, const char **met)
{
    const uint64_t earlier = triggers->read_at;

    *met = NULL;
    if (earlier && now - earlier < WINDOW)
        return NULL;
    triggers->read_at = now;
    for (enum gauge gauge = 0; gauge < GAUGE_COUNT; gauge++) {
        const struct condition *condition = &triggers->conditions->on[gauge];
        const uint64_t before = triggers->totals[gauge];

        if (!condition->text)
            continue;
        TRY(read_gauge(triggers, gauge, &triggers->totals[gauge]));
        if (earlier && 100 * ((double)triggers->totals[gauge] - (double)before) >
                           condition->percent * (double)(now - earlier))
            *met = condition->text;
    }
    return NULL;
}

struct error *triggers_new(const struct conditions *conditions, const struct target *target,
                           const struct target_spec *spec, struct triggers **result)
{
    const struct triggers triggers = {.conditions = conditions, .target = target, .spec = spec};

    if (target_is_everything(target) && conditions->on[GAUGE_CPU].percent >= 100)
        return error_usage("%s is never met, since for the whole system 100%% is all CPUs; give less",
                           conditions->on[GAUGE_CPU].text);
    for (enum gauge gauge = GAUGE_CPU_PRESSURE; gauge < GAUGE_COUNT; gauge++)
        if (conditions->on[gauge].text && !read_pressure(&triggers, gauge, &(uint64_t){0}))
            return error_new("the kernel keeps no pressure-stall information for %s; boot it with psi=1",
                             conditions->on[gauge].text);
    TRY_ALLOC(*result = malloc(sizeof(**result)));
    **result = triggers;
    return NULL;
}

void triggers_free(struct triggers *triggers)
{
    if (triggers)
        free(triggers->usages.items);
    free(triggers);
}
