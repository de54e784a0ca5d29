#include "capture/label_reader.h"

#include "base/clock.h"
#include "base/map.h"
#include "labels/otel_keys.h"
#include "labels/trailer.h"
#include "process/process_memory.h"

#define REREAD_INTERVAL (20 * MILLISECOND)
#define MAX_CONTEXTS 4096 /* past this they are all forgotten, and read again as needed */

struct otel_process {
    uint64_t info_id;
    uint64_t read_at;
    struct otel_keys keys;
};

struct label_reader {
    const struct runtimes *runtimes;
    struct tracker *tracker;
    const struct process_infos *infos;
    bool has_cgroup;
    struct map otel_processes; /* by pid */
    const struct event_header *header;
    struct label_set set;
    struct text thread_name;
};

struct error *label_reader_new(const struct runtimes *runtimes, struct tracker *tracker,
                               const struct process_infos *infos, bool has_cgroup,
                               struct label_reader **result)
{
    TRY_ALLOC(*result = malloc(sizeof(**result)));
    **result = (struct label_reader){
        .runtimes = runtimes, .tracker = tracker, .infos = infos, .has_cgroup = has_cgroup};
    return NULL;
}

static void forget_otel_processes(struct label_reader *reader)
{
    MAP_FOR_EACH (slot, &reader->otel_processes)
        otel_keys_deinit(&((struct otel_process *)slot->value)->keys);
    map_deinit_with_values(&reader->otel_processes);
    reader->otel_processes = (struct map){0};
}

void label_reader_free(struct label_reader *reader)
{
    if (!reader)
        return;
    forget_otel_processes(reader);
    label_set_deinit(&reader->set);
    text_deinit(&reader->thread_name);
    free(reader);
}

static const struct address_space *address_space_at(const struct label_reader *reader, uint64_t time)
{
    const struct address_space *space = NULL;

    error_free(tracker_find(reader->tracker, reader->header->pid, time, &space));
    return space;
}

/* Checked after reading the process's memory, to rule out an exec or a reused pid meanwhile. */
static bool is_same_program(const struct label_reader *reader)
{
    const struct address_space *then = address_space_at(reader, reader->header->time);

    return then && then == address_space_at(reader, clock_now());
}

/* Reads only constants, from the file: other memory may have been reused by now. */
static bool reread(void *context, uint64_t address, char *buffer, size_t size)
{
    const struct label_reader *reader = context;
    const uint64_t time = reader->header->time;

    return late_string_from_file(address_space_at(reader, time), time, address, buffer, size + 1);
}

static struct otel_process *otel_process_for(struct label_reader *reader, uint64_t info_id)
{
    struct otel_process *process = map_get(&reader->otel_processes, reader->header->pid);

    if (!process) {
        if (reader->otel_processes.count == MAX_CONTEXTS)
            forget_otel_processes(reader);
        process = calloc(1, sizeof(*process));
        if (!process || !map_put(&reader->otel_processes, reader->header->pid, process)) {
            free(process);
            return NULL;
        }
    }
    if (process->info_id != info_id) {
        otel_keys_deinit(&process->keys);
        *process = (struct otel_process){.info_id = info_id};
    }
    return process;
}

static struct bytes otel_key(void *context, uint64_t info_id, uint8_t index)
{
    struct label_reader *reader = context;
    struct otel_process *process = otel_process_for(reader, info_id);

    if (!process)
        return (struct bytes){0};

    /* A name is published before it is used, so a read made after the event need not be repeated. */
    const size_t known = process->keys.names.count;
    if (index >= known && reader->header->time > process->read_at &&
        (known || clock_now() - process->read_at > REREAD_INTERVAL)) {
        process->read_at = clock_now();
        otel_keys_read(&process->keys, reader->runtimes->context.proc, reader->header->pid);
        if (process->keys.names.count == known)
            otel_keys_read(&process->keys, reader->runtimes->context.proc, reader->header->tid);
        if (!is_same_program(reader))
            process->keys.names.count = known;
    }
    return index < process->keys.names.count ? process->keys.names.items[index] : (struct bytes){0};
}

static struct error *add_thread_name(struct label_reader *reader, const struct event_header *header,
                                     struct label_set *set)
{
    const size_t size = set->pairs.chars.count;
    const struct address_space *space;

    if (!reader->runtimes->context.wants_thread_names || label_set_find(set, RUNTIME_THREAD_KEY))
        return NULL;
    TRY(tracker_find(reader->tracker, header->pid, header->time, &space));
    text_clear(&reader->thread_name);
    FOR_EACH_RUNTIME (runtime, reader->runtimes, name_thread)
        if (space && !reader->thread_name.chars.count)
            TRY(runtime->ops->name_thread(runtime->state, header, space, &reader->thread_name));
    label_set_add_thread_name(set, (struct label_text){.bytes = text_bytes(&reader->thread_name)});
    set->late_size = (uint32_t)(set->pairs.chars.count - size);
    TRY_ALLOC(!reader->thread_name.failed && !set->pairs.failed);
    return NULL;
}

struct error *label_reader_read(struct label_reader *reader, const struct event_header *header,
                                struct bytes trailer, const struct label_set **result)
{
    reader->header = header;
    label_set_clear(&reader->set);
    *result = &reader->set;

    const bool was_located = trailer_decode(
        trailer, reader->has_cgroup, &(struct trailer_callbacks){reread, otel_key, reader}, &reader->set);
    /* address_space_at() also brings `infos` up to the event's time. */
    if (!was_located && reader->infos && address_space_at(reader, header->time) &&
        process_infos_has_labels(reader->infos, header->pid))
        reader->set.errors |= 1U << LABELS_NOT_LOCATED;
    TRY_ALLOC(!reader->set.pairs.failed);
    return add_thread_name(reader, header, &reader->set);
}

struct error *label_reader_reuse(struct label_reader *reader, const struct event_header *header,
                                 uint64_t until, struct label_set *saved, const struct label_set **result)
{
    struct event_header last = *header;
    struct label_set *before = &reader->set;

    *result = saved;
    if (!reader->runtimes->context.wants_thread_names)
        return NULL;
    last.time = until;
    label_set_assign(before, saved);
    TRY_ALLOC(!before->pairs.failed);
    label_set_drop_late(saved);
    TRY(add_thread_name(reader, &last, saved));
    if (saved->late_size == before->late_size &&
        !memcmp(text_string(&saved->pairs), text_string(&before->pairs), saved->pairs.chars.count))
        return NULL;
    label_set_drop_late(before);
    before->errors |= 1U << LABELS_UNREADABLE;
    *result = before;
    return NULL;
}
