#include "languages/jit_frames.h"

#include <inttypes.h>

#include "base/clock.h"
#include "languages/frame_names.h"
#include "languages/map_file.h"
#include "process/procfs.h"

#define MODULE_NAME "jit"
#define TEND_INTERVAL (100 * MILLISECOND)
#define AFTERLIFE (3 * SECOND) /* its last events may still be on their way */
#define STILL_RUNNING UINT64_MAX
#define MAX_NAMELESS 250000 /* in all; further ones are not looked up again */

struct process {
    uint32_t pid;
    uint64_t since;
    uint64_t until;
    uint64_t read_at;
    struct map_file file;
    struct map nameless;      /* by address: frames that wait for their names */
    struct process *previous; /* with this pid */
};

struct jit_frames {
    int proc;
    struct jit_listener listener;
    struct map processes; /* the newest with each pid */
    struct frame_names names;
    struct arena nameless;
    size_t nameless_count;
    uint64_t tended_at;
};

struct error *jit_frames_new(int proc, struct jit_listener listener, struct jit_frames **result)
{
    TRY_ALLOC(*result = malloc(sizeof(**result)));
    **result = (struct jit_frames){.proc = proc, .listener = listener};
    return NULL;
}

static void free_processes(struct process *process)
{
    while (process) {
        struct process *previous = process->previous;

        map_file_deinit(&process->file);
        map_deinit(&process->nameless);
        free(process);
        process = previous;
    }
}

void jit_frames_free(struct jit_frames *jit)
{
    if (!jit)
        return;
    MAP_FOR_EACH (slot, &jit->processes)
        free_processes(slot->value);
    map_deinit(&jit->processes);
    frame_names_deinit(&jit->names);
    arena_deinit(&jit->nameless);
    free(jit);
}

/* Leaves `result` NULL for a process that has made way for another, and was never met. */
static struct error *process_at(struct jit_frames *jit, uint32_t pid, uint64_t time, struct process **result)
{
    struct process *newest = map_get(&jit->processes, pid);

    for (*result = newest; *result && time < (*result)->since;)
        *result = (*result)->previous;
    if (newest && (!*result || time <= (*result)->until))
        return NULL;
    if (*result != newest) {
        *result = NULL;
        return NULL;
    }

    AUTO_FREE struct process *process = malloc(sizeof(*process));
    TRY_ALLOC(process && map_put(&jit->processes, pid, process));
    *process = (struct process){
        .pid = pid, .since = newest ? newest->until : 0, .until = STILL_RUNNING, .previous = newest};
    map_file_init(&process->file, jit->proc, pid);
    *result = TAKE(process);
    return NULL;
}

/* .NET maps its code from a file in memory, so as to have it twice. */
static bool holds_generated_code(const struct module *module)
{
    return !module || (!module->build_id.size && !module->object &&
                       !strncmp(module->path, "/memfd:", strlen("/memfd:")));
}

static struct error *refresh(struct jit_frames *jit, struct process *process)
{
    const bool was_given_up = process->file.is_given_up;
    bool names_changed;

    process->read_at = clock_now();
    TRY(map_file_refresh(&process->file, &names_changed));
    if (process->file.is_given_up && !was_given_up)
        text_printf(jit->listener.warnings,
                    "the perf map of process %" PRIu32
                    " would take too much memory and was left out; see LIMITS "
                    "in wholestack-symbols(7)\n",
                    process->pid);
    if (names_changed)
        jit->listener.names_changed(jit->listener.context, process->pid);
    return NULL;
}

static struct error *name_late(struct jit_frames *jit, const struct process *process)
{
    MAP_FOR_EACH (slot, &process->nameless) {
        struct named_frame *waiting = slot->value;
        const char *name = waiting->is_named ? NULL : perf_map_find(&process->file.map, slot->key);
        const struct named_frame *named;

        if (name) {
            TRY(frame_names_add(&jit->names, &(struct symbol){.name = name}, MODULE_NAME, &named));
            *waiting = *named;
        }
    }
    return NULL;
}

struct error *jit_frames_on_event(struct jit_frames *jit, const struct process_event *event)
{
    struct process *process = map_get(&jit->processes, event->pid);

    if (event->kind == PROCESS_MAPPED)
        return holds_generated_code(event->mapping.module)
                   ? process_at(jit, event->pid, event->time, &process)
                   : NULL;
    if (!process || process->until < event->time || event->kind == PROCESS_SNAPSHOT)
        return NULL;
    /* From now on a file of that name is the next program's. */
    process->until = event->time;
    TRY(refresh(jit, process));
    close_if_open(&process->file.folder);
    return NULL;
}

static struct error *name_one(struct jit_frames *jit, struct process *process, struct frame *frame)
{
    const uint64_t address = frame->address - frame->after_call;
    const char *name = perf_map_find(&process->file.map, address);
    const struct named_frame *named = map_get(&process->nameless, address);

    if (name) {
        TRY(frame_names_add(&jit->names, &(struct symbol){.name = name}, MODULE_NAME, &named));
    } else if ((!named || named->is_named) && jit->nameless_count < MAX_NAMELESS) {
        const struct named_frame waiting = {
            .frame = {.kind = FRAME_ANONYMOUS, .offset = frame->address},
            .physical.name = arena_printf(&jit->nameless, "[anon+0x%" PRIx64 "]", frame->address),
        };

        jit->nameless_count++;
        TRY_ALLOC(waiting.physical.name && (named = arena_copy(&jit->nameless, &waiting, sizeof(waiting))) &&
                  map_put(&process->nameless, address, (void *)named));
    } else if (!named || named->is_named) {
        return NULL;
    }
    *frame = frame_of_name(named);
    return NULL;
}

struct error *jit_frames_name(struct jit_frames *jit, uint32_t pid, uint64_t time, struct stack *stack)
{
    struct process *process = NULL;

    VECTOR_FOR_EACH (frame, &stack->frames) {
        if (frame->kind != FRAME_ANONYMOUS &&
            (frame->kind != FRAME_FILE || !holds_generated_code(frame->module)))
            continue;
        if (!process)
            TRY(process_at(jit, pid, time, &process));
        if (!process)
            break;
        if (time > process->read_at)
            TRY(refresh(jit, process));
        TRY(name_one(jit, process, frame));
    }
    return NULL;
}

struct error *jit_frames_tend(struct jit_frames *jit, bool at_once)
{
    AUTO_VECTOR struct pid_list gone = {0};
    const uint64_t now = clock_now();

    if (!at_once && now - jit->tended_at < TEND_INTERVAL)
        return NULL;
    jit->tended_at = now;
    MAP_FOR_EACH (slot, &jit->processes) {
        for (struct process *process = slot->value; process; process = process->previous) {
            if (process->until == STILL_RUNNING && !process_exists(process->pid))
                process->until = now;

            /* A map is not read until there is a frame to name from it. */
            const bool is_done = process->until < now - MIN(now, AFTERLIFE);
            if (process->read_at)
                TRY(refresh(jit, process));
            if (at_once || is_done)
                TRY(name_late(jit, process));
            if (is_done && process == slot->value)
                TRY_ALLOC(VECTOR_PUSH(&gone, process->pid));
        }
    }
    VECTOR_FOR_EACH (pid, &gone)
        free_processes(map_remove(&jit->processes, *pid));
    return NULL;
}
