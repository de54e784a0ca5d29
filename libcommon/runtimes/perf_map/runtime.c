/*
 * Names the frames in code that a JIT compiler made, from each process's perf map.
 *
 * A frame gets the name that the map gave its address at the time of the event. If the address changed its
 * name so close to that time that the order is unknown, it gets none. One that the map did not have yet, as
 * when Java is asked for a map after the fact, gets the name that comes later, provided that only one does
 * and that the code has not been seen to change.
 *
 * A frame that its runtime has named gets the map's name only if the runtime says that it is for the same
 * function. Its inlined frames stay.
 */
#include "runtimes/runtime.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"
#include "process/procfs.h"
#include "runtimes/frame_names.h"
#include "runtimes/jit_runtime.h"
#include "runtimes/perf_map/code_sample.h"
#include "runtimes/perf_map/map_file.h"

#define PLACEHOLDER "[anon+0x%" PRIx64 "]"
#define POLL_INTERVAL (100 * MILLISECOND)
/* An address that is reused has no name between two looks at the map, so for a while those come faster. */
#define REUSE_INTERVAL (5 * MILLISECOND)
#define REUSE_MEMORY (2 * SECOND)
#define AFTERLIFE (3 * SECOND) /* its last events may still be on their way */
#define STILL_RUNNING UINT64_MAX
#define MAX_PENDING 250000   /* in all; further frames stay nameless */
#define SAMPLES_PER_POLL 256 /* that are compared, in one process */

/* How old a JVM's map may be without a warning, in seconds: when it first names a frame, and later. */
#define FRESH_MAP_AGE 10
#define STALE_MAP_AGE 300

/* A frame whose address had no name yet. Its name may change until a report is written. */
struct pending {
    struct named_frame named; /* first, so that the two share an address */
    uint64_t address;
    bool after_call;
    uint32_t version; /* of the map, at the time */
    bool is_ambiguous;
    struct code_sample code;
    uint64_t replaced_by; /* when other code was found in its place; else 0 */
    struct pending *next; /* of its process */
};

NAMED_VECTOR(pendings, struct pending *);

struct process {
    uint32_t pid;
    uint64_t since;
    uint64_t until;
    uint64_t hurry_until;
    struct map_file file;
    enum jit_runtime runtime; /* JIT_NONE until it has been looked for */
    bool has_used_map;
    bool has_warned_of_age;
    struct pending *pending;
    struct pending *next_to_compare;
    struct map pending_by_address; /* the latest of each */
    struct map awaiting_map;       /* a set of the frames that runtimes have named, and a later map may */
    struct process *previous;      /* with this pid */
};

struct jit_frames {
    int proc;
    struct text *warnings;
    struct map processes; /* the newest with each pid */
    struct frame_names names;
    struct arena pending;
    struct pendings all_pending; /* also of the processes that are gone */
    uint64_t polled_at;          /* all processes */
    uint64_t hurry_until;
    uint64_t next_hurried_poll;
};

static struct error *jit_open(const struct runtime_context *context, void **state)
{
    struct jit_frames *jit = *state = malloc(sizeof(*jit));

    TRY_ALLOC(jit);
    *jit = (struct jit_frames){.proc = context->proc, .warnings = context->warnings};
    return NULL;
}

static void free_processes(struct process *process)
{
    while (process) {
        struct process *previous = process->previous;

        map_file_deinit(&process->file);
        map_deinit(&process->pending_by_address);
        map_deinit(&process->awaiting_map);
        free(process);
        process = previous;
    }
}

static void jit_close(void *state)
{
    AUTO_FREE struct jit_frames *jit = state;

    MAP_FOR_EACH (slot, &jit->processes)
        free_processes(slot->value);
    map_deinit(&jit->processes);
    frame_names_deinit(&jit->names);
    free((void *)jit->all_pending.items);
    arena_deinit(&jit->pending);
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

static struct error *keep_name(struct jit_frames *jit, const struct process *process, const char *name,
                               const struct named_frame **result)
{
    const struct named_frame frame = {
        .runtime = RUNTIME_PERF_MAP, .jit_runtime = (uint8_t)process->runtime, .physical.name = name};

    return frame_names_add(&jit->names, &frame, result);
}

static struct error *keep_placeholder(struct jit_frames *jit, const struct process *process, uint64_t address,
                                      const struct named_frame **result)
{
    char name[32];

    snprintf(name, sizeof(name), PLACEHOLDER, address);
    return keep_name(jit, process, name, result);
}

/* A map that is written after the fact tells of the code that is there by then. */
static void compare_code(const struct process *process, struct pending *pending)
{
    if (pending->named.frame.kind == FRAME_NAMED || pending->is_ambiguous ||
        process->until != STILL_RUNNING ||
        !code_sample_is_replaced(&pending->code, process->pid, pending->address - pending->after_call))
        return;
    pending->is_ambiguous = true;
    pending->replaced_by = clock_now();
}

/* Code that the next version of the map lacks was gone by then, so later versions can only raise doubts. */
static struct error *update_from(struct jit_frames *jit, const struct process *process,
                                 const struct map_version *version, struct pending *pending)
{
    if (pending->is_ambiguous || version->number < pending->version)
        return NULL;

    const struct perf_name found =
        perf_map_find(&version->map, pending->address - pending->after_call, ALL_TIME);
    const bool has_name = pending->named.frame.kind == FRAME_NAMED;
    const struct named_frame *named;

    if (found.is_ambiguous ||
        (found.name && has_name && strcmp(found.name, pending->named.physical.name) != 0)) {
        pending->is_ambiguous = true;
        TRY(keep_placeholder(jit, process, pending->address, &named));
        pending->named = *named;
    } else if (found.name && !has_name && version->number <= pending->version + 1) {
        compare_code(process, pending);
        TRY(keep_name(jit, process, found.name, &named));
        pending->named = pending->is_ambiguous ? pending->named : *named;
    }
    return NULL;
}

static struct error *update(struct jit_frames *jit, const struct process *process, struct pending *pending)
{
    const struct map_file *file = &process->file;

    TRY(update_from(jit, process, &file->previous, pending));
    TRY(update_from(jit, process, &file->current, pending));
    pending->named.lacks_perf_map = !file->current.number && !file->refusal;
    return NULL;
}

static struct error *keep_renamed(struct jit_frames *jit, const struct process *process,
                                  struct named_frame frame, const char *name,
                                  const struct named_frame **result)
{
    frame.jit_runtime = (uint8_t)process->runtime;
    frame.physical.name = name;
    frame.physical.script = NULL;
    return frame_names_add(&jit->names, &frame, result);
}

/* Samples point to the frame already, so it changes in place. */
static struct error *rename_late(struct jit_frames *jit, const struct process *process,
                                 struct named_frame *own)
{
    const char *name = perf_map_find(&process->file.current.map, own->frame.offset, ALL_TIME).name;
    const struct named_frame *renamed;

    if (own->jit_runtime || !runtime_is_same_function(own, name))
        return NULL;
    TRY(keep_renamed(jit, process, *own, name, &renamed));
    if (renamed->is_named)
        *own = *renamed;
    return NULL;
}

static struct error *update_all(struct jit_frames *jit, const struct process *process)
{
    if (process->file.current.number)
        MAP_FOR_EACH (slot, &process->awaiting_map)
            TRY(rename_late(jit, process, slot->value));
    for (struct pending *pending = process->pending; pending; pending = pending->next)
        TRY(update(jit, process, pending));
    return NULL;
}

/* The map may come only as the process exits, when its code can no longer be read. */
static struct error *compare_some(struct jit_frames *jit, struct process *process)
{
    struct pending *pending = process->next_to_compare ?: process->pending;

    for (size_t i = 0; pending && i < SAMPLES_PER_POLL; i++, pending = pending->next) {
        TRY(update(jit, process, pending));
        compare_code(process, pending);
    }
    process->next_to_compare = pending;
    return NULL;
}

static struct error *refresh(struct jit_frames *jit, struct process *process)
{
    const struct map_file *file = &process->file;
    const enum map_refusal refusal = file->refusal;
    const uint32_t version = file->current.number;
    const size_t replaced = file->current.map.replaced_count;

    TRY(map_file_refresh(&process->file));
    if (file->refusal > refusal) {
        text_printf(jit->warnings, "the perf map of process %" PRIu32 " is not used: ", process->pid);
        map_file_describe_refusal(file, jit->warnings);
        text_append(jit->warnings, "\n");
    }

    const bool is_rewritten = version && file->current.number != version;
    if (is_rewritten || file->current.map.replaced_count > replaced)
        jit->hurry_until = process->hurry_until = file->checked_at + REUSE_MEMORY;
    return is_rewritten ? update_all(jit, process) : NULL;
}

/* Opens a process's /tmp once it has generated code, while that is still there. */
static struct error *on_process_event(void *state, const struct process_event *event)
{
    struct jit_frames *jit = state;
    struct process *process = map_get(&jit->processes, event->pid);

    if (event->kind == PROCESS_MAPPED && process && event->mapping.module &&
        jit_runtime_of_file(event->mapping.module->name) != JIT_UNKNOWN)
        process->runtime = JIT_NONE;
    if (event->kind == PROCESS_MAPPED)
        return event->mapping.module ? NULL : process_at(jit, event->pid, event->time, &process);
    if (!process || process->until < event->time || event->kind == PROCESS_SNAPSHOT)
        return NULL;
    /* From now on a file of that name is the next program's. */
    process->until = event->time;
    TRY(refresh(jit, process));
    map_file_close(&process->file);
    return NULL;
}

/* Leaves `result` NULL if there are too many. */
static struct error *find_pending(struct jit_frames *jit, struct process *process, const struct frame *frame,
                                  uint32_t version, uint64_t time, struct pending **result)
{
    const uint64_t address = frame->address - frame->after_call;

    if ((*result = map_get(&process->pending_by_address, address)) && (*result)->version == version &&
        (!(*result)->replaced_by || time < (*result)->replaced_by))
        return NULL;
    *result = NULL;
    if (jit->all_pending.count >= MAX_PENDING)
        return NULL;

    const char *placeholder = arena_printf(&jit->pending, PLACEHOLDER, frame->address);
    const struct pending fresh = {
        .named = {.frame = {.kind = FRAME_ANONYMOUS, .offset = frame->address},
                  .runtime = RUNTIME_PERF_MAP,
                  .jit_runtime = (uint8_t)process->runtime,
                  .physical = {.name = placeholder}},
        .address = frame->address,
        .after_call = frame->after_call,
        .version = version,
        .next = process->pending,
    };
    TRY_ALLOC(placeholder && (*result = arena_copy(&jit->pending, &fresh, sizeof(fresh))) &&
              VECTOR_PUSH(&jit->all_pending, *result) &&
              map_put(&process->pending_by_address, address, *result));
    if (process->until == STILL_RUNNING)
        (*result)->code = code_sample_take(process->pid, address);
    process->pending = *result;
    return NULL;
}

/*
 * Other runtimes add a line for each function that they compile. HotSpot writes its map only on request, and
 * goes on to put new methods in the place of discarded ones. Nothing outside it shows where it has.
 */
static void warn_if_stale(struct jit_frames *jit, struct process *process)
{
    if (process->runtime != JIT_HOTSPOT || process->has_warned_of_age)
        return;

    const int64_t age = (int64_t)(clock_read(CLOCK_REALTIME) / SECOND) - process->file.status.st_mtime;
    process->has_warned_of_age = age > (process->has_used_map ? STALE_MAP_AGE : FRESH_MAP_AGE);
    process->has_used_map = true;
    if (process->has_warned_of_age)
        text_printf(jit->warnings,
                    "the perf map of process %" PRIu32 " is %" PRId64
                    " seconds old, so a method that Java has "
                    "compiled since may get a discarded one's name; run `jcmd %" PRIu32 " Compiler.perfmap` "
                    "just before each run\n",
                    process->pid, age, process->pid);
}

static struct error *rename_one(struct jit_frames *jit, struct process *process, struct time_span when,
                                struct frame *frame)
{
    struct named_frame *own = (struct named_frame *)frame->offset;
    const struct map_version *version = map_file_version_at(&process->file, when);
    const char *name =
        version ? perf_map_find(&version->map, frame->address - frame->after_call, when).name : NULL;
    const struct named_frame *renamed;

    if (own->jit_runtime) /* it has been here before */
        return NULL;
    if (!runtime_is_same_function(own, name)) {
        TRY_ALLOC(!own->frame.offset || map_put(&process->awaiting_map, frame->offset, own));
        return NULL;
    }
    TRY(keep_renamed(jit, process, *own, name, &renamed));
    frame->offset = (uintptr_t)(renamed->is_named ? renamed : own);
    return NULL;
}

static struct error *name_one(struct jit_frames *jit, struct process *process, struct time_span when,
                              struct frame *frame)
{
    const struct map_version *version = map_file_version_at(&process->file, when);
    const struct perf_name found =
        version ? perf_map_find(&version->map, frame->address - frame->after_call, when)
                : (struct perf_name){.is_ambiguous = true};
    const struct named_frame *named = NULL;
    struct pending *pending;

    if (found.is_ambiguous) {
        TRY(keep_placeholder(jit, process, frame->address, &named));
    } else if (found.is_certain) {
        warn_if_stale(jit, process);
        TRY(keep_name(jit, process, found.name, &named));
    } else {
        TRY(find_pending(jit, process, frame, version->number, when.from, &pending));
        if (pending) {
            TRY(update(jit, process, pending));
            named = &pending->named;
        }
    }
    *frame = (struct frame){.kind = named ? FRAME_NAMED : FRAME_ANONYMOUS,
                            .offset = named ? (uintptr_t)named : frame->address,
                            .address = frame->address,
                            .after_call = frame->after_call};
    return NULL;
}

/* Of the frames that have their names already, only those in generated code have addresses. */
static bool is_generated(const struct frame *frame)
{
    return frame->kind == FRAME_ANONYMOUS || (frame->kind == FRAME_NAMED && frame->address);
}

static bool is_named_by_runtime(const struct frame *frame)
{
    return frame->kind == FRAME_NAMED &&
           ((const struct named_frame *)frame->offset)->runtime != RUNTIME_PERF_MAP;
}

static struct error *name_generated(void *state, uint32_t pid, const struct address_space *space,
                                    struct time_span when, struct stack *stack)
{
    struct jit_frames *jit = state;
    struct process *process = NULL;

    VECTOR_FOR_EACH (frame, &stack->frames) {
        if (!is_generated(frame))
            continue;
        if (!process)
            TRY(process_at(jit, pid, when.until, &process));
        if (!process)
            break;
        if (!process->runtime)
            process->runtime = jit_runtime_of_process(space);

        /* A frame that has a name can wait for the next poll to find a map. */
        const struct map_file *file = &process->file;
        const bool has_name = is_named_by_runtime(frame);
        if (when.until > file->checked_at && (!has_name || !file->checked_at || file->current.number))
            TRY(refresh(jit, process));
        /* Where a runtime has given up, the lack of a map is not what to tell the user. */
        if (!has_name && !file->current.number && stack->user_end >= STACK_FIRST_RUNTIME_END &&
            frame == &stack->frames.items[stack->frames.count - 1])
            break;
        TRY((has_name ? rename_one : name_one)(jit, process, when, frame));
    }
    return NULL;
}

static struct error *poll_all(struct jit_frames *jit, uint64_t now, bool is_for_report)
{
    AUTO_VECTOR struct pid_list gone = {0};

    jit->polled_at = now;
    MAP_FOR_EACH (slot, &jit->processes) {
        for (struct process *process = slot->value; process; process = process->previous) {
            if (process->until == STILL_RUNNING && !process_exists(process->pid))
                process->until = now;

            /* A map is not read until there is a frame to name from it. */
            const bool is_done = process->until < now - MIN(now, AFTERLIFE);
            if (process->file.checked_at)
                TRY(refresh(jit, process));
            TRY(compare_some(jit, process));
            if (is_for_report || is_done)
                TRY(update_all(jit, process));
            if (is_done && process == slot->value)
                TRY_ALLOC(VECTOR_PUSH(&gone, process->pid));
        }
    }
    VECTOR_FOR_EACH (pid, &gone)
        free_processes(map_remove(&jit->processes, *pid));
    return NULL;
}

/* Reads what the maps have gained, and forgets the processes that have ended. */
static struct error *poll_maps(void *state, bool is_for_report, uint64_t *due)
{
    struct jit_frames *jit = state;
    const uint64_t now = clock_now();

    if (is_for_report || now - jit->polled_at >= POLL_INTERVAL)
        TRY(poll_all(jit, now, is_for_report));
    if (now >= jit->hurry_until)
        return NULL;
    if (now >= jit->next_hurried_poll) {
        jit->next_hurried_poll = now + REUSE_INTERVAL;
        MAP_FOR_EACH (slot, &jit->processes)
            if (now < ((const struct process *)slot->value)->hurry_until)
                TRY(refresh(jit, slot->value));
    }
    *due = MIN(*due, jit->next_hurried_poll);
    return NULL;
}

static struct frame_names *names_of(void *state)
{
    return &((struct jit_frames *)state)->names;
}

static bool has_many_pending(const void *state)
{
    return ((const struct jit_frames *)state)->all_pending.count >= MAX_PENDING / 4;
}

static struct error *carry_pending(struct pendings *all, struct map *moves, struct arena *fresh)
{
    const struct pendings old = *all;

    all->count = 0;
    VECTOR_FOR_EACH (each, &old) {
        const uintptr_t key = (uintptr_t)&(*each)->named;
        struct pending *copy;

        if (!map_get(moves, key))
            continue;
        TRY_ALLOC((copy = arena_copy(fresh, *each, sizeof(*copy))) &&
                  (copy->named.physical.name = arena_string(fresh, copy->named.physical.name)) &&
                  map_put(moves, key, &copy->named));
        all->items[all->count++] = copy;
    }
    return NULL;
}

/* What has been carried over goes on waiting for the map. */
static struct error *follow_moves(struct process *process, const struct map *moves)
{
    SCOPED(map) struct map by_address = process->pending_by_address;
    SCOPED(map) struct map awaiting = process->awaiting_map;
    struct pending **tail = &process->pending;

    process->pending_by_address = process->awaiting_map = (struct map){0};
    process->next_to_compare = NULL;
    for (const struct pending *old = process->pending; old; old = old->next)
        if ((*tail = map_get(moves, (uintptr_t)old)))
            tail = &(*tail)->next;
    *tail = NULL;
    MAP_FOR_EACH (slot, &by_address) {
        struct pending *copy = map_get(moves, (uintptr_t)slot->value);

        TRY_ALLOC(!copy || map_put(&process->pending_by_address, slot->key, copy));
    }
    MAP_FOR_EACH (slot, &awaiting) {
        struct named_frame *copy = map_get(moves, slot->key);

        /* One without an offset is the nameless frame of a full set. */
        TRY_ALLOC(!copy || !copy->frame.offset || map_put(&process->awaiting_map, (uintptr_t)copy, copy));
    }
    return NULL;
}

static struct error *reset(void *state, struct map *moves)
{
    struct jit_frames *jit = state;
    SCOPED(arena) struct arena old = jit->pending;

    jit->pending = (struct arena){0};
    TRY(carry_pending(&jit->all_pending, moves, &jit->pending));
    MAP_FOR_EACH (slot, &jit->processes)
        for (struct process *process = slot->value; process; process = process->previous)
            TRY(follow_moves(process, moves));
    return NULL;
}

const struct runtime perf_map_runtime = {
    .name = "jit",
    .open = jit_open,
    .close = jit_close,
    .names = names_of,
    .has_many_frames = has_many_pending,
    .reset = reset,
    .name_generated = name_generated,
    .on_process_event = on_process_event,
    .poll = poll_maps,
};
