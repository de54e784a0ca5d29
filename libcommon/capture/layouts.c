#include "capture/layouts.h"

#include <bpf/bpf.h>

#include "base/clock.h"
#include "base/map.h"
#include "capture/loader.h"
#include "elf/tls.h"
#include "labels/publisher.h"
#include "runtimes/go/go_image.h"
#include "runtimes/python/python_build.h"

#define MAX_PROCESSES 32768
#define PRUNE_INTERVAL (2 * SECOND)

/* What a process or a file has that we read. */
enum coverage {
    NOTHING,
    ONLY_STACKS,
    LABELS,
};

/* What one file adds to a layout. */
struct study {
    struct publisher labels;
    struct python_part python;
    uint64_t go_tls_slot;
};

struct layouts {
    int table;
    struct bpf_link *links[2];
    struct layout_needs needs;
    struct map studies; /* by module */
    struct map covered; /* by pid, unless it is NOTHING */
    struct map changed; /* a set of pids */
    struct loaded_modules loaded;
    uint64_t pruned_at;
};

static const char *const programs[] = {"inherit_layout", "drop_layout"};

void layouts_configure(struct bpf_object *bpf, bool is_wanted)
{
    for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
        bpf_program__set_autoload(bpf_object__find_program_by_name(bpf, programs[i]), is_wanted);
    bpf_map__set_max_entries(bpf_object__find_map_by_name(bpf, "layouts"), is_wanted ? MAX_PROCESSES : 1);
}

struct error *layouts_new(const struct bpf_object *bpf, struct layout_needs needs, struct layouts **result)
{
    AUTO(layouts) struct layouts *layouts = malloc(sizeof(*layouts));

    TRY_ALLOC(layouts);
    *layouts = (struct layouts){.table = bpf_object__find_map_fd_by_name(bpf, "layouts"), .needs = needs};
    for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
        TRY(loader_attach(bpf_object__find_program_by_name(bpf, programs[i]), &layouts->links[i]));
    *result = TAKE(layouts);
    return NULL;
}

void layouts_free(struct layouts *layouts)
{
    if (!layouts)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(layouts->links); i++)
        bpf_link__destroy(layouts->links[i]);
    map_deinit_with_values(&layouts->studies);
    map_deinit(&layouts->covered);
    map_deinit(&layouts->changed);
    free(layouts->loaded.items);
    free(layouts);
}

/* Leaves `result` NULL for a file that we do not hold. */
static struct error *study(struct layouts *layouts, const struct module *module, const struct study **result)
{
    const struct layout_needs *needs = &layouts->needs;

    if ((*result = map_get(&layouts->studies, (uintptr_t)module)) || !module || !module->object)
        return NULL;

    AUTO_FREE struct study *fresh = calloc(1, sizeof(*fresh));
    TRY_ALLOC(fresh && map_put(&layouts->studies, (uintptr_t)module, fresh));
    if (needs->labels)
        fresh->labels = publisher_study(module->object, module->name, needs->warnings);
    if (needs->python)
        fresh->python = python_study(module->object, module->name, needs->warnings);
    if (!object_is_program(module->object) && object_is_go(module->object))
        fresh->go_tls_slot = tls_own_offset_slot(module->object);
    *result = TAKE(fresh);
    return (*result)->python.layout.minor ? python_frames_add_interpreter(needs->python, module) : NULL;
}

static enum coverage coverage_of(const struct layouts *layouts, uint32_t pid)
{
    return (enum coverage)(uintptr_t)map_get(&layouts->covered, pid);
}

bool layouts_has_labels(const struct layouts *layouts, uint32_t pid)
{
    return coverage_of(layouts, pid) == LABELS;
}

static enum coverage coverage_by(const struct study *file)
{
    if (publisher_has_labels(&file->labels))
        return LABELS;
    return file->python.layout.minor || file->go_tls_slot ? ONLY_STACKS : NOTHING;
}

struct error *layouts_on_event(struct layouts *layouts, const struct process_event *event)
{
    const struct study *file = NULL;
    const uint32_t pid = event->pid;

    /* Between BPF's deleting its entry and the record of the exec, we may have made it again. */
    if (event->kind == PROCESS_EXECED && coverage_of(layouts, pid))
        TRY_ALLOC(map_put(&layouts->changed, pid, layouts));
    if (event->kind == PROCESS_MAPPED)
        TRY(study(layouts, event->mapping.module, &file));
    else if (event->kind != PROCESS_SNAPSHOT)
        map_remove(&layouts->covered, pid);

    const enum coverage adds = file                            ? coverage_by(file)
                               : event->kind == PROCESS_FORKED ? coverage_of(layouts, event->parent)
                                                               : NOTHING;
    /* Any file may take the place of one with labels. BPF itself notices an interpreter that is gone. */
    const bool matters = adds || (file && layouts->needs.labels) || event->kind == PROCESS_FORKED;

    if (adds > coverage_of(layouts, pid))
        TRY_ALLOC(map_put(&layouts->covered, pid, (void *)(uintptr_t)adds));
    if (event->kind == PROCESS_SNAPSHOT || (matters && coverage_of(layouts, pid)))
        TRY_ALLOC(map_put(&layouts->changed, pid, layouts));
    return NULL;
}

static struct error *work_out(struct layouts *layouts, const struct address_space *space,
                              struct process_layout *layout, enum coverage *coverage)
{
    struct python_part python = {0};
    bool has_other_abi = false;

    TRY(address_space_list(space, &layouts->loaded));
    VECTOR_FOR_EACH (loaded, &layouts->loaded) {
        const struct frame *start = &loaded->start;
        const struct study *file;
        uint64_t bias;

        TRY(study(layouts, start->module, &file));
        if (!file || !start->module->object ||
            !object_load_bias(start->module->object, start->offset, start->address, &bias))
            continue;
        publisher_apply(&file->labels, bias, layout);
        has_other_abi |= file->labels.has_other_abi;
        if (file->go_tls_slot)
            layout->go_tls_slot = file->go_tls_slot + bias;
        python_part_add(&python, &file->python, bias);
    }
    layout->python = python_layout_of(&python);
    if (has_other_abi)
        layout->custom_labels.model = TLS_ABSENT;
    if (layout->custom_labels.model || layout->otel_context.model || layout->go.offset)
        *coverage = LABELS;
    else
        *coverage = layout->python.interpreters || layout->go_tls_slot ? ONLY_STACKS : NOTHING;
    return NULL;
}

/*
 * BPF deletes a process's entry at exec, and when its pid is reused. So an entry is made first, then the
 * mappings are looked at, and the entry is filled in only if it is still there: one program's layout never
 * goes to another.
 */
static struct error *update_one(struct layouts *layouts, struct tracker *tracker, uint32_t pid)
{
    struct process_layout layout = {0};
    const struct address_space *space;
    enum coverage coverage;

    bpf_map_update_elem(layouts->table, &pid, &layout, BPF_NOEXIST);
    bpf_map_lookup_elem(layouts->table, &pid, &layout);
    layout = (struct process_layout){.id = layout.id ?: clock_now(), .python_search = layout.python_search};
    TRY(tracker_find(tracker, pid, clock_now(), &space));
    TRY(work_out(layouts, space, &layout, &coverage));
    if (coverage) {
        bpf_map_update_elem(layouts->table, &pid, &layout, BPF_EXIST);
        TRY_ALLOC(map_put(&layouts->covered, pid, (void *)(uintptr_t)coverage));
    } else {
        bpf_map_delete_elem(layouts->table, &pid);
        map_remove(&layouts->covered, pid);
    }
    return NULL;
}

static struct error *prune(struct layouts *layouts)
{
    AUTO_VECTOR struct pid_list gone = {0};

    MAP_FOR_EACH (slot, &layouts->covered)
        if (!process_exists((uint32_t)slot->key))
            TRY_ALLOC(VECTOR_PUSH(&gone, (uint32_t)slot->key));
    VECTOR_FOR_EACH (pid, &gone) {
        bpf_map_delete_elem(layouts->table, pid);
        map_remove(&layouts->covered, *pid);
    }
    return NULL;
}

struct error *layouts_update(struct layouts *layouts, struct tracker *tracker)
{
    TRY(tracker_catch_up(tracker));
    /* Looking at one process brings news of others. Two rounds, so that a fork storm cannot keep us here. */
    for (int round = 0; round < 2 && layouts->changed.count; round++) {
        SCOPED(map) struct map changed = layouts->changed;

        layouts->changed = (struct map){0};
        MAP_FOR_EACH (slot, &changed)
            TRY(update_one(layouts, tracker, (uint32_t)slot->key));
    }
    if (clock_now() - layouts->pruned_at < PRUNE_INTERVAL)
        return NULL;
    layouts->pruned_at = clock_now();
    return prune(layouts);
}

bool layouts_has_work(const struct layouts *layouts)
{
    return layouts->changed.count;
}

void layouts_forget(struct layouts *layouts, const struct module *module)
{
    free(map_remove(&layouts->studies, (uintptr_t)module));
}
