#include "capture/process_infos.h"

#include <bpf/bpf.h>

#include "base/clock.h"
#include "base/map.h"
#include "capture/loader.h"
#include "labels/label_tls.h"

#define MAX_PROCESSES 32768
#define SPARE_ENTRIES 1000 /* for processes that are no targets, but whose mappings are asked for */
#define PRUNE_INTERVAL (2 * SECOND)

/* What one file adds to a process_info. */
struct file_info {
    struct label_tls labels;
    struct runtime_info runtimes;
    enum coverage coverage;
};

struct process_infos {
    int table;
    struct bpf_link *links[2];
    const struct runtimes *runtimes;
    struct map files;   /* by module */
    struct map covered; /* by pid, unless it is COVERS_NOTHING */
    struct map changed; /* a set of pids */
    struct loaded_modules loaded;
    uint64_t pruned_at;
};

static const char *const programs[] = {"inherit_process_info", "drop_process_info"};

void process_infos_configure(struct bpf_object *bpf, bool is_wanted, size_t processes)
{
    for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
        bpf_program__set_autoload(bpf_object__find_program_by_name(bpf, programs[i]), is_wanted);
    bpf_map__set_max_entries(bpf_object__find_map_by_name(bpf, "process_infos"),
                             is_wanted ? (uint32_t)MIN(processes + SPARE_ENTRIES, MAX_PROCESSES) : 1);
}

struct error *process_infos_new(const struct bpf_object *bpf, const struct runtimes *runtimes,
                                struct process_infos **result)
{
    AUTO(process_infos) struct process_infos *infos = malloc(sizeof(*infos));

    TRY_ALLOC(infos);
    *infos = (struct process_infos){.table = bpf_object__find_map_fd_by_name(bpf, "process_infos"),
                                    .runtimes = runtimes};
    for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
        TRY(loader_attach(bpf_object__find_program_by_name(bpf, programs[i]), &infos->links[i]));
    *result = TAKE(infos);
    return NULL;
}

void process_infos_free(struct process_infos *infos)
{
    if (!infos)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(infos->links); i++)
        bpf_link__destroy(infos->links[i]);
    map_deinit_with_values(&infos->files);
    map_deinit(&infos->covered);
    map_deinit(&infos->changed);
    free(infos->loaded.items);
    free(infos);
}

/* Adds a file, which is loaded with `bias`, to a process's info. Returns what that gives BPF to read. */
static enum coverage attach(const struct process_infos *infos, const struct file_info *file, uint64_t bias,
                            struct process_info *info)
{
    enum coverage most = COVERS_NOTHING;

    label_tls_apply(&file->labels, bias, info);
    FOR_EACH_RUNTIME (runtime, infos->runtimes, attach) {
        const enum coverage coverage = runtime->ops->attach(&file->runtimes, bias, &info->runtimes);

        most = MAX(most, coverage);
    }
    return most;
}

/* Leaves `result` NULL for a file that we do not hold. */
static struct error *detect(struct process_infos *infos, const struct module *module,
                            const struct file_info **result)
{
    const struct runtime_context *context = &infos->runtimes->context;

    if ((*result = map_get(&infos->files, (uintptr_t)module)) || !module || !module->object)
        return NULL;

    AUTO_FREE struct file_info *fresh = calloc(1, sizeof(*fresh));
    TRY_ALLOC(fresh && map_put(&infos->files, (uintptr_t)module, fresh));

    struct file_info *file = TAKE(fresh);
    if (context->wants_labels)
        file->labels = label_tls_detect(module->object, module->name, context->warnings);
    FOR_EACH_RUNTIME (runtime, infos->runtimes, detect)
        TRY(runtime->ops->detect(runtime->state, module, &file->runtimes));
    file->coverage = label_tls_has_labels(&file->labels) ? COVERS_LABELS
                                                         : attach(infos, file, 0, &(struct process_info){0});
    *result = file;
    return NULL;
}

static enum coverage coverage_of(const struct process_infos *infos, uint32_t pid)
{
    return (enum coverage)(uintptr_t)map_get(&infos->covered, pid);
}

bool process_infos_has_any(const struct process_infos *infos)
{
    return infos->covered.count;
}

bool process_infos_has_labels(const struct process_infos *infos, uint32_t pid)
{
    return coverage_of(infos, pid) == COVERS_LABELS;
}

struct error *process_infos_on_event(struct process_infos *infos, const struct process_event *event)
{
    const struct file_info *file = NULL;
    const uint32_t pid = event->pid;

    /* BPF deletes the entry at exec, but we may have recreated it before seeing the exec's record. */
    if (event->kind == PROCESS_EXECED && coverage_of(infos, pid))
        TRY_ALLOC(map_put(&infos->changed, pid, infos));
    if (event->kind == PROCESS_MAPPED)
        TRY(detect(infos, event->mapping.module, &file));
    else if (event->kind != PROCESS_SNAPSHOT)
        map_remove(&infos->covered, pid);

    const enum coverage adds = file                            ? file->coverage
                               : event->kind == PROCESS_FORKED ? coverage_of(infos, event->parent)
                                                               : COVERS_NOTHING;
    /* Any file may take the place of one with labels. BPF itself notices an interpreter that is gone. */
    const bool matters =
        adds || (file && infos->runtimes->context.wants_labels) || event->kind == PROCESS_FORKED;

    if (adds > coverage_of(infos, pid))
        TRY_ALLOC(map_put(&infos->covered, pid, (void *)(uintptr_t)adds));
    if (event->kind == PROCESS_SNAPSHOT || (matters && coverage_of(infos, pid)))
        TRY_ALLOC(map_put(&infos->changed, pid, infos));
    return NULL;
}

static struct error *fill_in(struct process_infos *infos, const struct address_space *space,
                             struct process_info *info, enum coverage *coverage)
{
    bool has_other_abi = false;

    TRY(address_space_list(space, &infos->loaded));
    VECTOR_FOR_EACH (loaded, &infos->loaded) {
        const struct frame *start = &loaded->start;
        const struct file_info *file;
        uint64_t bias;

        TRY(detect(infos, start->module, &file));
        if (!file || !start->module->object ||
            !object_load_bias(start->module->object, start->offset, start->address, &bias))
            continue;

        const enum coverage adds = attach(infos, file, bias, info);
        *coverage = MAX(*coverage, adds);
        has_other_abi |= file->labels.has_other_abi;
    }
    if (has_other_abi)
        info->custom_labels.model = TLS_ABSENT;
    if (info->custom_labels.model || info->otel_context.model)
        *coverage = COVERS_LABELS;
    return NULL;
}

/*
 * BPF deletes a process's entry at exec, and when its pid is reused. So an entry is made first, then the
 * mappings are looked at, and the entry is filled in only if it is still there: one program's info never
 * goes to another.
 */
static struct error *update_one(struct process_infos *infos, struct tracker *tracker, uint32_t pid)
{
    struct process_info info = {0};
    const struct address_space *space;
    enum coverage coverage = COVERS_NOTHING;

    bpf_map_update_elem(infos->table, &pid, &info, BPF_NOEXIST);
    bpf_map_lookup_elem(infos->table, &pid, &info);
    info = (struct process_info){.id = info.id ?: clock_now(), .cache = info.cache};
    TRY(tracker_find(tracker, pid, clock_now(), &space));
    TRY(fill_in(infos, space, &info, &coverage));
    if (coverage) {
        bpf_map_update_elem(infos->table, &pid, &info, BPF_EXIST);
        TRY_ALLOC(map_put(&infos->covered, pid, (void *)(uintptr_t)coverage));
    } else {
        bpf_map_delete_elem(infos->table, &pid);
        map_remove(&infos->covered, pid);
    }
    return NULL;
}

static struct error *prune(struct process_infos *infos)
{
    AUTO_VECTOR struct pid_list gone = {0};

    MAP_FOR_EACH (slot, &infos->covered)
        if (!process_exists((uint32_t)slot->key))
            TRY_ALLOC(VECTOR_PUSH(&gone, (uint32_t)slot->key));
    VECTOR_FOR_EACH (pid, &gone) {
        bpf_map_delete_elem(infos->table, pid);
        map_remove(&infos->covered, *pid);
    }
    return NULL;
}

struct error *process_infos_update(struct process_infos *infos, struct tracker *tracker)
{
    TRY(tracker_catch_up(tracker));
    /* Updating one process reads events that change others. Two rounds, so that a fork storm cannot keep us
     * here. */
    for (int round = 0; round < 2 && infos->changed.count; round++) {
        SCOPED(map) struct map changed = infos->changed;

        infos->changed = (struct map){0};
        MAP_FOR_EACH (slot, &changed)
            TRY(update_one(infos, tracker, (uint32_t)slot->key));
    }
    if (clock_now() - infos->pruned_at < PRUNE_INTERVAL)
        return NULL;
    infos->pruned_at = clock_now();
    return prune(infos);
}

bool process_infos_has_work(const struct process_infos *infos)
{
    return infos->changed.count;
}

void process_infos_forget(struct process_infos *infos, const struct module *module)
{
    free(map_remove(&infos->files, (uintptr_t)module));
}
