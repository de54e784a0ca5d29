#include "capture/process_infos.h"

#include <bpf/bpf.h>

#include "base/clock.h"
#include "base/map.h"
#include "capture/loader.h"
#include "elf/tls.h"
#include "labels/publisher.h"
#include "runtimes/go/image.h"
#include "runtimes/python/interpreter.h"

#define MAX_PROCESSES 32768
#define PRUNE_INTERVAL (2 * SECOND)

/* What a process or a file has that we read. */
enum coverage {
    NOTHING,
    ONLY_STACKS,
    LABELS,
};

/* What one file adds to a info. */
struct study {
    struct publisher labels;
    struct python_part python;
    uint64_t go_tls_slot;
};

struct process_infos {
    int table;
    struct bpf_link *links[2];
    struct process_info_needs needs;
    struct map studies; /* by module */
    struct map covered; /* by pid, unless it is NOTHING */
    struct map changed; /* a set of pids */
    struct loaded_modules loaded;
    uint64_t pruned_at;
};

static const char *const programs[] = {"inherit_process_info", "drop_process_info"};

void process_infos_configure(struct bpf_object *bpf, bool is_wanted)
{
    for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
        bpf_program__set_autoload(bpf_object__find_program_by_name(bpf, programs[i]), is_wanted);
    bpf_map__set_max_entries(bpf_object__find_map_by_name(bpf, "process_infos"),
                             is_wanted ? MAX_PROCESSES : 1);
}

struct error *process_infos_new(const struct bpf_object *bpf, struct process_info_needs needs,
                                struct process_infos **result)
{
    AUTO(process_infos) struct process_infos *infos = malloc(sizeof(*infos));

    TRY_ALLOC(infos);
    *infos = (struct process_infos){.table = bpf_object__find_map_fd_by_name(bpf, "process_infos"),
                                    .needs = needs};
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
    map_deinit_with_values(&infos->studies);
    map_deinit(&infos->covered);
    map_deinit(&infos->changed);
    free(infos->loaded.items);
    free(infos);
}

/* Leaves `result` NULL for a file that we do not hold. */
static struct error *study(struct process_infos *infos, const struct module *module,
                           const struct study **result)
{
    const struct process_info_needs *needs = &infos->needs;

    if ((*result = map_get(&infos->studies, (uintptr_t)module)) || !module || !module->object)
        return NULL;

    AUTO_FREE struct study *fresh = calloc(1, sizeof(*fresh));
    TRY_ALLOC(fresh && map_put(&infos->studies, (uintptr_t)module, fresh));
    if (needs->labels)
        fresh->labels = publisher_detect(module->object, module->name, needs->warnings);
    if (needs->python)
        fresh->python = python_study(module->object, module->name, needs->warnings);
    if (!object_is_program(module->object) && object_is_go(module->object))
        fresh->go_tls_slot = tls_own_offset_slot(module->object);
    *result = TAKE(fresh);
    return (*result)->python.layout.minor ? python_frames_add_interpreter(needs->python, module) : NULL;
}

static enum coverage coverage_of(const struct process_infos *infos, uint32_t pid)
{
    return (enum coverage)(uintptr_t)map_get(&infos->covered, pid);
}

bool process_infos_has_labels(const struct process_infos *infos, uint32_t pid)
{
    return coverage_of(infos, pid) == LABELS;
}

static enum coverage coverage_by(const struct study *file)
{
    if (publisher_has_labels(&file->labels))
        return LABELS;
    return file->python.layout.minor || file->go_tls_slot ? ONLY_STACKS : NOTHING;
}

struct error *process_infos_on_event(struct process_infos *infos, const struct process_event *event)
{
    const struct study *file = NULL;
    const uint32_t pid = event->pid;

    /* Between BPF's deleting its entry and the record of the exec, we may have made it again. */
    if (event->kind == PROCESS_EXECED && coverage_of(infos, pid))
        TRY_ALLOC(map_put(&infos->changed, pid, infos));
    if (event->kind == PROCESS_MAPPED)
        TRY(study(infos, event->mapping.module, &file));
    else if (event->kind != PROCESS_SNAPSHOT)
        map_remove(&infos->covered, pid);

    const enum coverage adds = file                            ? coverage_by(file)
                               : event->kind == PROCESS_FORKED ? coverage_of(infos, event->parent)
                                                               : NOTHING;
    /* Any file may take the place of one with labels. BPF itself notices an interpreter that is gone. */
    const bool matters = adds || (file && infos->needs.labels) || event->kind == PROCESS_FORKED;

    if (adds > coverage_of(infos, pid))
        TRY_ALLOC(map_put(&infos->covered, pid, (void *)(uintptr_t)adds));
    if (event->kind == PROCESS_SNAPSHOT || (matters && coverage_of(infos, pid)))
        TRY_ALLOC(map_put(&infos->changed, pid, infos));
    return NULL;
}

static struct error *work_out(struct process_infos *infos, const struct address_space *space,
                              struct process_info *info, enum coverage *coverage)
{
    struct python_part python = {0};
    bool has_other_abi = false;

    TRY(address_space_list(space, &infos->loaded));
    VECTOR_FOR_EACH (loaded, &infos->loaded) {
        const struct frame *start = &loaded->start;
        const struct study *file;
        uint64_t bias;

        TRY(study(infos, start->module, &file));
        if (!file || !start->module->object ||
            !object_load_bias(start->module->object, start->offset, start->address, &bias))
            continue;
        publisher_apply(&file->labels, bias, info);
        has_other_abi |= file->labels.has_other_abi;
        if (file->go_tls_slot)
            info->go_tls_slot = file->go_tls_slot + bias;
        python_part_add(&python, &file->python, bias);
    }
    info->python = python_offsets_of(&python);
    if (has_other_abi)
        info->custom_labels.model = TLS_ABSENT;
    if (info->custom_labels.model || info->otel_context.model || info->go.offset)
        *coverage = LABELS;
    else
        *coverage = info->python.interpreters || info->go_tls_slot ? ONLY_STACKS : NOTHING;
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
    enum coverage coverage;

    bpf_map_update_elem(infos->table, &pid, &info, BPF_NOEXIST);
    bpf_map_lookup_elem(infos->table, &pid, &info);
    info = (struct process_info){.id = info.id ?: clock_now(), .python_search = info.python_search};
    TRY(tracker_find(tracker, pid, clock_now(), &space));
    TRY(work_out(infos, space, &info, &coverage));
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
    /* Looking at one process brings news of others. Two rounds, so that a fork storm cannot keep us here. */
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
    free(map_remove(&infos->studies, (uintptr_t)module));
}
