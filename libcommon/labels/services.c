#include "labels/services.h"

#include <limits.h>

#include "base/file.h"
#include "labels/otel_keys.h"
#include "labels/resource_attributes.h"
#include "process/environment.h"
#include "process/mapped_file.h"

/* A context may be published at any time, so it is looked for again after ever longer delays. */
#define FIRST_DELAY (20 * MILLISECOND)
#define LONGEST_DELAY (60 * SECOND)
#define PRUNE_INTERVAL (5 * SECOND)

/* A pid, from a fork or exec to the next. */
struct program {
    struct service service;
    char comm[NAME_SIZE]; /* when it was read */
    uint64_t since;
    uint64_t read_at; /* 0 if it has not been read */
    uint64_t next_look;
    uint64_t delay;
    bool has_ended; /* at the last pruning */
    struct program *previous;
};

struct services {
    int proc;
    struct map by_pid;
    uint64_t pruned_at;
};

struct error *services_new(int proc, struct services **result)
{
    TRY_ALLOC(*result = malloc(sizeof(**result)));
    **result = (struct services){.proc = proc};
    return NULL;
}

static void free_programs(struct program *program)
{
    while (program) {
        struct program *previous = program->previous;

        free(program);
        program = previous;
    }
}

void services_free(struct services *services)
{
    if (!services)
        return;
    MAP_FOR_EACH (slot, &services->by_pid)
        free_programs(slot->value);
    map_deinit(&services->by_pid);
    free(services);
}

/* Forgets what had ended by the last time. */
static struct error *prune_if_due(struct services *services)
{
    AUTO_VECTOR struct pid_list ended = {0};
    const uint64_t now = clock_now();

    if (now - services->pruned_at < PRUNE_INTERVAL)
        return NULL;
    MAP_FOR_EACH (slot, &services->by_pid) {
        struct program *program = slot->value;

        if (program->has_ended)
            TRY_ALLOC(VECTOR_PUSH(&ended, (uint32_t)slot->key));
        program->has_ended = !process_exists((uint32_t)slot->key);
        while (program->previous && program->since >= services->pruned_at)
            program = program->previous;
        free_programs(TAKE(program->previous));
    }
    VECTOR_FOR_EACH (pid, &ended)
        free_programs(map_remove(&services->by_pid, *pid));
    services->pruned_at = now;
    return NULL;
}

/* Returns NULL if memory ran out. */
static struct program *begin_program(struct services *services, uint32_t pid, uint64_t time)
{
    AUTO_FREE struct program *program = malloc(sizeof(*program));

    if (!program)
        return NULL;
    *program = (struct program){.since = time, .previous = map_get(&services->by_pid, pid)};
    return map_put(&services->by_pid, pid, program) ? TAKE(program) : NULL;
}

struct variables {
    char *name;
    char *list;
};

/* Keeps nothing else of the environment. */
static void keep_variable(void *context, const char *setting)
{
    struct variables *variables = context;

    if (!variables->name && has_prefix(setting, "OTEL_SERVICE_NAME="))
        variables->name = strdup(strchr(setting, '=') + 1);
    if (!variables->list && has_prefix(setting, "OTEL_RESOURCE_ATTRIBUTES="))
        variables->list = strdup(strchr(setting, '=') + 1);
}

/* False if it is empty. */
static bool read_environment(int proc, uint32_t pid, struct service *service)
{
    SCOPED(label_set) struct label_set attributes = {0};
    struct variables variables = {0};
    const bool has_any = environment_visit(proc, pid, keep_variable, &variables);

    error_free(resource_attributes_parse(&attributes, variables.name, variables.list));
    snprintf(service->name, sizeof(service->name), "%s", label_set_find(&attributes, SERVICE_NAME_KEY) ?: "");
    free(variables.name);
    free(variables.list);
    return has_any;
}

/* With `comm`, only while the process has that name; then an empty environment is taken to stay so. */
static void read_program(int proc, uint32_t pid, const char *comm, struct program *program)
{
    struct process_stat before, after;
    struct service service = {0};
    char path[PATH_MAX] = "";

    if (!process_exists(pid) || !procfs_read_stat(proc, pid, &before) ||
        (comm && strncmp(before.name, comm, NAME_SIZE - 1) != 0 && !before.is_kernel_thread))
        return;
    if (before.is_kernel_thread)
        service = (struct service){.name = "kernel"};
    else if (!read_environment(proc, pid, &service) && !comm)
        return;
    if (readlinkat(proc, procfs_path(pid, "exe").text, path, sizeof(path) - 1) > 0)
        path[mapped_file_path_length(path)] = '\0';
    if (!procfs_read_stat(proc, pid, &after) || strcmp(before.name, after.name) != 0)
        return;
    snprintf(service.executable, sizeof(service.executable), "%.63s", path_base_name(path));
    /* A server may since have cleared its environment. */
    if (!program->read_at)
        program->service = service;
    snprintf(program->comm, sizeof(program->comm), "%.15s", comm ?: before.name);
    program->read_at = program->read_at ?: clock_now();
}

static void look_for_context(int proc, uint32_t pid, struct program *program)
{
    SCOPED(text) struct text context = {0};
    struct process_stat stat;

    program->delay = MIN(MAX(2 * program->delay, FIRST_DELAY), LONGEST_DELAY);
    program->next_look = clock_now() + program->delay;
    if (!otel_context_read(proc, pid, &context) || !procfs_read_stat(proc, pid, &stat) ||
        strcmp(stat.name, program->comm) != 0)
        return;

    const struct bytes name = otel_context_resource(text_bytes(&context), SERVICE_NAME_KEY);
    if (name.size)
        snprintf(program->service.name, sizeof(program->service.name), "%.*s", (int)name.size, name.data);
}

struct error *services_watch(struct services *services, uint32_t pid)
{
    struct program *program = map_get(&services->by_pid, pid) ?: begin_program(services, pid, 0);

    TRY_ALLOC(program);
    read_program(services->proc, pid, NULL, program);
    return NULL;
}

static void forget_reading(struct program *program)
{
    *program = (struct program){.since = program->since, .previous = program->previous};
}

struct error *services_on_event(struct services *services, const struct process_event *event)
{
    struct program *program = map_get(&services->by_pid, event->pid);

    /* Any pid may have become another program. */
    if (event->kind == PROCESS_EVENTS_LOST) {
        MAP_FOR_EACH (slot, &services->by_pid)
            forget_reading(slot->value);
    }
    if (event->kind == PROCESS_FORKED || event->kind == PROCESS_EXECED ||
        (event->kind == PROCESS_REPLACED && program)) {
        /* What was read after this belongs to the new program. */
        if (program && program->read_at > event->time)
            forget_reading(program);
        TRY_ALLOC(program = begin_program(services, event->pid, event->time));
    }
    if (program && event->kind == PROCESS_FORKED) {
        const struct program *parent = map_get(&services->by_pid, event->parent);

        /* What was read later may be of a program that the parent has become since. */
        if (parent && parent->read_at && parent->read_at <= event->time) {
            program->service = parent->service;
            memcpy(program->comm, parent->comm, sizeof(program->comm));
            program->read_at = event->time;
        }
    }
    if (program && !program->read_at && (event->kind == PROCESS_EXECED || event->kind == PROCESS_MAPPED))
        read_program(services->proc, event->pid, NULL, program);
    return prune_if_due(services);
}

struct error *services_find(struct services *services, const struct event_header *header,
                            const struct service **result)
{
    static const struct service unknown;

    TRY(prune_if_due(services));

    struct program *newest =
        map_get(&services->by_pid, header->pid) ?: begin_program(services, header->pid, 0);
    TRY_ALLOC(newest);

    struct program *program = newest;
    while (program && program->since > header->time)
        program = program->previous;
    if (program == newest && clock_now() >= program->next_look) {
        if (!program->read_at || strcmp(program->comm, header->comm) != 0)
            read_program(services->proc, header->pid, header->comm, program);
        look_for_context(services->proc, header->pid, program);
    }
    *result = program ? &program->service : &unknown;
    return NULL;
}
