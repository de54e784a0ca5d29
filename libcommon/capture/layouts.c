#include "capture/layouts.h"

#include <bpf/bpf.h>

#include "base/clock.h"
#include "base/map.h"
#include "capture/loader.h"
#include "labels/publisher.h"
#include "languages/python_build.h"
#include "object/go_image.h"
#include "object/tls.h"

#define MAX_PROCESSES 32768
#define PRUNE_INTERVAL (2 * SECOND)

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
    struct map covered; /* a set of pids */
    struct map changed; /* another */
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

bool layouts_covers(const struct layouts *layouts, uint32_t pid)
{
    return map_get(&layouts->covered, pid);
}

struct error *layouts_on_event(struct layouts *layouts, const struct process_event *event)
{
    const struct study *file = NULL;
    const uint32_t pid = event->pid;

    /* Between BPF's deleting its entry and the record of the exec, we may have made it again. */
    if (event->kind == PROCESS_EXECED && layouts_covers(layouts, pid))
        TRY_ALLOC(map_put(&layouts->changed, pid, layouts));
    if (event->kind == PROCESS_MAPPED)
        TRY(study(layouts, event->mapping.module, &file));
    else if (event->kind != PROCESS_SNAPSHOT)
        map_remove(&layouts->covered, pid);

    const bool adds = file && (publisher_has_labels(&file->labels) || file->python.layout.minor || file->go_tls_slot);
    /* Any file may take the place of one with labels. BPF itself notices an interpreter that is gone. */
    const bool matters = adds || (file && layouts->needs.labels) || event->kind == PROCESS_FORKED;

    if (adds || (event->kind == PROCESS_FORKED && layouts_covers(layouts, event->parent)))
        TRY_ALLOC(map_put(&layouts->covered, pid, layouts));
    if (event->kind == PROCESS_SNAPSHOT || (matters && layouts_covers(layouts, pid)))
        TRY_ALLOC(map_put(&layouts->changed, pid, layouts));
    return NULL;
}

static struct error *work_out(struct layouts *layouts, const struct address_space *space,
                              struct process_layout *layout, bool *is_needed)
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
    *is_needed = layout->custom_labels.model || layout->otel_context.model || layout->go.offset || layout->go_tls_slot ||
                 layout->python.interpreters;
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
    bool is_needed;

    bpf_map_update_elem(layouts->table, &pid, &layout, BPF_NOEXIST);
    bpf_map_lookup_elem(layouts->table, &pid, &layout);
    layout = (struct process_layout){.id = layout.id ?: clock_now(), .python_search = layout.python_search};
    TRY(tracker_find(tracker, pid, clock_now(), &space));
    TRY(work_out(layouts, space, &layout, &is_needed));
    if (is_needed) {
        bpf_map_update_elem(layouts->table, &pid, &layout, BPF_EXIST);
        TRY_ALLOC(map_put(&layouts->covered, pid, layouts));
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
