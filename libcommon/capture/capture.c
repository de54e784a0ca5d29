#include "capture/capture.h"

#include <bpf/bpf.h>

#include "capture/code_moves.h"
#include "capture/kernel_frames.h"
#include "capture/watcher.h"
#include "process/module_cache.h"

/* How long after its timestamp an event may yet reach the buffer, if its program was preempted. */
#define LONGEST_DELAY SECOND

/* What a count slot holds is lost if its code is replaced, so it does not stay there long. */
#define COLLECT_INTERVAL (50 * MILLISECOND)

struct capture {
    struct bpf_object *bpf;
    const struct bpf_object_skeleton *skeleton;
    const struct loading *loading;
    const struct bpf_program *successor; /* until it is loaded */
    struct target *target;
    struct locator *locator;
    struct symbolizer *symbolizer;
    struct tracker *tracker;     /* NULL if no mappings are needed */
    struct process_infos *infos; /* NULL if nothing is read from applications */
    struct runtimes runtimes;
    struct sample_decoder samples;
    struct channel *channel;
    struct kernel_name_service kernel_names;
    uint64_t emptied_at;
    uint64_t collected_at;
    bool sink_keeps_stacks;
};

static bool has_mapped_stacks(const struct capture_request *request)
{
    return request->stacks.user && request->stacks.unwinding != UNWIND_BUILD_IDS_ONLY;
}

static uint32_t runtimes_in_use(const struct capture_request *request)
{
    if (has_mapped_stacks(request))
        return request->stacks.runtimes;
    return request->stacks.runtimes & ((request->labels.application ? RUNTIMES_WITH_LABELS : 0) |
                                       (request->labels.thread_names ? RUNTIMES_WITH_THREAD_NAMES : 0));
}

static bool reads_applications(const struct capture_request *request)
{
    return request->labels.application || has_mapped_stacks(request);
}

static bool follows_processes(const struct capture_request *request)
{
    return request->needs_mappings || reads_applications(request);
}

static bool counts_in_kernel(const struct bpf_object *bpf)
{
    return bpf_object__find_map_by_name(bpf, "count_slots");
}

static struct error *load(const struct capture_request *request, struct target *target)
{
    struct bpf_object *bpf = *request->skeleton->obj;
    struct capture_settings *settings = request->settings;
    struct channel_needs channel = request->channel;
    const bool by_frame_pointer = request->stacks.unwinding != UNWIND_AUTO;

    settings->stack = (struct stack_settings){
        .kernel = request->stacks.kernel,
        .user = request->stacks.user,
        .by_frame_pointer = by_frame_pointer,
        .max_frames = request->stacks.max_frames,
        .max_bytes = MAX(has_mapped_stacks(request) ? request->stacks.max_bytes : 0,
                         by_frame_pointer ? (uint32_t)sizeof(struct frame_chain) : 0),
        .outer_bytes = has_mapped_stacks(request) && !by_frame_pointer ? request->stacks.outer_bytes : 0,
    };
    settings->trailer = (struct trailer_settings){
        .runtimes = runtimes_in_use(request),
        .lines = request->naming.lines,
        .application_labels = request->labels.application,
        .cgroup_labels = request->labels.cgroup,
        .thread_names = request->labels.thread_names,
    };
    if (counts_in_kernel(bpf)) {
        channel.wakes_early = true;
        settings->count.by_thread |= request->labels.tid || request->labels.thread_names;
        settings->count.by_cpu = request->labels.cpu;
        settings->count.timed = request->needs_times;
        TRY(count_slots_configure(bpf, request->stacks.count_slots, &settings->count));
    }
    process_infos_configure(bpf, reads_applications(request), target_most_processes(target));
    code_moves_configure(bpf, follows_processes(request));
    TRY(loader_check_host());
    TRY(target_configure(target, bpf, &settings->target));
    TRY(channel_configure(bpf, &channel, settings));
    TRY(chain_decoder_configure(bpf, by_frame_pointer ? request->stacks.buckets : 1));
    TRY(loader_load(request->loading, request->skeleton));
    return target_attach(target, bpf);
}

/* Before a module's file is closed. */
static struct error *evict_module(void *context, const struct module *module, bool *may_close)
{
    struct capture *capture = context;

    /* Events must not wait for a download. */
    *may_close =
        !symbolizer_has_pending(capture->symbolizer, module) || !locator_may_download(capture->locator);
    if (!*may_close)
        return NULL;
    TRY(symbolizer_forget(capture->symbolizer, module));
    unwind_cache_forget(capture->samples.stacks.cache, module);
    locator_forget(capture->locator, module);
    return NULL;
}

/* Before a module is freed. */
static struct error *forget_module(void *context, const struct module *module, bool *may_free)
{
    struct capture *capture = context;

    *may_free = true;
    unwind_cache_forget(capture->samples.stacks.cache, module);
    locator_forget(capture->locator, module);
    FOR_EACH_RUNTIME (runtime, &capture->runtimes, forget)
        runtime->ops->forget(runtime->state, module);
    if (capture->infos)
        process_infos_forget(capture->infos, module);
    return NULL;
}

/* At once, since a new process may be gone by the next poll. There is no sink until the capture is open. */
static struct error *watch_title(const struct sink *sink, const struct process_event *event)
{
    const bool is_new = event->kind == PROCESS_FORKED || event->kind == PROCESS_EXECED;

    if (!sink || !sink->titles || (!is_new && event->kind != PROCESS_MAPPED))
        return NULL;
    if (event->kind == PROCESS_FORKED)
        process_titles_forget(sink->titles, event->pid);
    return process_titles_watch(sink->titles, event->pid, is_new);
}

static struct error *on_process_event(void *context, const struct process_event *event)
{
    const struct capture *capture = context;
    const struct sink *sink = capture->samples.pipeline->sink;

    if (event->kind == PROCESS_THREAD_NAMED) {
        FOR_EACH_RUNTIME (runtime, &capture->runtimes, on_thread_named)
            runtime->ops->on_thread_named(runtime->state, event);
        return NULL;
    }
    TRY(watch_title(sink, event));
    if (sink && sink->services)
        TRY(services_on_event(sink->services, event));
    FOR_EACH_RUNTIME (runtime, &capture->runtimes, on_process_event)
        TRY(runtime->ops->on_process_event(runtime->state, event));
    return capture->infos ? process_infos_on_event(capture->infos, event) : NULL;
}

/* Loads the program that has the runtimes' walkers, once a target needs one. It is tried only once. */
static struct error *load_successor(struct capture *capture)
{
    if (!capture->successor || !process_infos_has_any(capture->infos))
        return NULL;
    return loader_load_successor(capture->loading, capture->skeleton, TAKE(capture->successor));
}

/* In mid-run, a failure to load must not cost what has been recorded. */
static struct error *update_infos(struct capture *capture)
{
    TRY(process_infos_update(capture->infos, capture->tracker));

    AUTO(error) struct error *error = load_successor(capture);
    if (error)
        text_printf(capture->samples.pipeline->warnings, "stacks will lack their runtimes' frames: %s\n",
                    error->message);
    return NULL;
}

static struct error *follow_processes(struct capture *capture, const struct capture_request *request)
{
    const struct runtime_context context = {
        .proc = target_proc(capture->target),
        .wants_labels = request->labels.application,
        .wants_thread_names = request->labels.thread_names,
        .wants_lines = request->naming.lines,
        .is_always_on = request->is_always_on,
        .wants_inlines = request->naming.inlines,
        .warnings = capture->samples.pipeline->warnings,
    };

    TRY(runtimes_init(&capture->runtimes, runtimes_in_use(request), context));
    if (reads_applications(request))
        TRY(process_infos_new(capture->bpf, &capture->runtimes, &capture->infos));
    TRY(tracker_start(capture->bpf, capture->target, (struct module_listener){evict_module, capture},
                      (struct process_listener){on_process_event, capture}, &capture->tracker));
    capture->samples.stacks.tracker = capture->tracker;
    tracker_relax(capture->tracker, request->batching_time);
    if (!capture->infos)
        return NULL;
    TRY(channel_wake_on(capture->channel, tracker_ready_fd(capture->tracker)));
    /* So that --where misses nothing of the processes that are running already. */
    while (context.wants_labels && tracker_has_work(capture->tracker))
        TRY(tracker_poll(capture->tracker, 0));
    TRY(process_infos_update(capture->infos, capture->tracker));
    return load_successor(capture);
}

struct error *capture_open(struct target *target, struct locator *locator, struct pipeline *pipeline,
                           const struct capture_request *request, struct capture **result)
{
    AUTO(capture) struct capture *capture = malloc(sizeof(*capture));

    TRY_ALLOC(capture);
    *capture = (struct capture){
        .bpf = *request->skeleton->obj,
        .skeleton = request->skeleton,
        .loading = request->loading,
        .successor = request->successor,
        .target = target,
        .locator = locator,
        .sink_keeps_stacks = request->sink_keeps_stacks,
        .samples = {.pipeline = pipeline,
                    .tool = request->decoder,
                    .wakers.options = request->wakers,
                    .stacks = {.runtimes = &capture->runtimes,
                               .max_frames = request->stacks.max_frames,
                               .hides_tracer = request->hides_tracer}},
    };
    if (follows_processes(request))
        watcher_prepare();
    TRY(load(request, target));

    struct sample_decoder *samples = &capture->samples;
    TRY(symbolizer_new(locator, kernel_namer_for(capture->bpf, &capture->kernel_names), request->naming,
                       &capture->symbolizer));
    pipeline->symbolizer = samples->stacks.symbolizer = capture->symbolizer;
    if (request->settings->stack.outer_bytes)
        samples->stacks.large_frames = target_large_frames(target);
    TRY(stack_decoder_init(&samples->stacks, capture->bpf, locator));
    TRY(channel_open(capture->bpf, sample_decoder_decode, samples, &capture->channel));
    if (follows_processes(request))
        TRY(follow_processes(capture, request));
    TRY(label_reader_new(&capture->runtimes, capture->tracker,
                         request->labels.application ? capture->infos : NULL, request->labels.cgroup,
                         &samples->labels));
    if (counts_in_kernel(capture->bpf))
        TRY(count_slots_new(capture->bpf, &samples->stacks, samples->labels, &samples->slots));
    if (request->holds_stacks)
        count_slots_keep_held(samples->slots);
    *result = TAKE(capture);
    return NULL;
}

void capture_free(struct capture *capture)
{
    if (!capture)
        return;
    channel_free(capture->channel);
    symbolizer_free(capture->symbolizer);
    sample_decoder_deinit(&capture->samples);
    tracker_free(capture->tracker);
    process_infos_free(capture->infos);
    runtimes_deinit(&capture->runtimes);
    free(capture);
}

void capture_start(struct capture *capture)
{
    target_set_active(capture->target, true);
}

int capture_fd(const struct capture *capture)
{
    return channel_fd(capture->channel);
}

static struct error *collect_counts(struct capture *capture)
{
    const struct sample_decoder *samples = &capture->samples;

    capture->collected_at = clock_now();
    return samples->slots && !samples->discards ? count_slots_collect(samples->slots, samples->pipeline)
                                                : NULL;
}

static struct error *poll_runtimes(const struct capture *capture, bool is_for_report, uint64_t *due)
{
    FOR_EACH_RUNTIME (runtime, &capture->runtimes, poll)
        TRY(runtime->ops->poll(runtime->state, is_for_report, due));
    return NULL;
}

static uint64_t oldest_event_to_come(const struct capture *capture)
{
    return MAX(capture->emptied_at, LONGEST_DELAY) - LONGEST_DELAY;
}

struct error *capture_poll(struct capture *capture, uint64_t *due)
{
    const uint64_t now = clock_now();
    bool emptied;

    if (capture->tracker && target_has_new_cpu(capture->target, SIDEBAND_EVENTS))
        TRY(tracker_catch_up(capture->tracker));
    if (capture->infos)
        TRY(update_infos(capture));
    TRY(channel_read(capture->channel, &emptied));
    if (emptied)
        capture->emptied_at = now;
    /* Before the tracker forgets the mappings of the last moments. */
    if (clock_now() - capture->collected_at > COLLECT_INTERVAL)
        TRY(collect_counts(capture));
    *due = UINT64_MAX;
    TRY(poll_runtimes(capture, false, due));
    if (capture->tracker)
        TRY(tracker_poll(capture->tracker, oldest_event_to_come(capture)));
    if (!emptied || (capture->tracker && tracker_has_work(capture->tracker)) ||
        (capture->infos && process_infos_has_work(capture->infos)))
        *due = now;
    return NULL;
}

struct error *capture_read_counters(const struct capture *capture)
{
    struct source_totals totals = {.mapping_overflows =
                                       capture->tracker ? tracker_overflows(capture->tracker) : 0};

    TRY(channel_counters(capture->channel, totals.counters));
    pipeline_update(capture->samples.pipeline, &totals);
    return NULL;
}

struct error *capture_flush(struct capture *capture)
{
    TRY(collect_counts(capture));
    TRY(capture_read_counters(capture));
    return poll_runtimes(capture, true, &(uint64_t){UINT64_MAX});
}

const struct saved_event *capture_held_event(const struct capture *capture, uint64_t ref)
{
    return count_slots_event(capture->samples.slots, ref - REF_SLOT)
               ?: saved_events_get(&capture->samples.saved, &(struct event_record){.owner = ref});
}

struct saved_events *capture_saved_events(struct capture *capture)
{
    return &capture->samples.saved;
}

static void visit_saved_frames(const struct capture *capture, struct frame_visitor visitor)
{
    if (capture->samples.slots)
        count_slots_visit(capture->samples.slots, visitor);
    saved_events_visit(&capture->samples.saved, visitor);
    wakers_visit(&capture->samples.wakers, visitor);
}

/* Keeps it from being purged. */
static void mark_module(void *context __attribute__((unused)), struct frame *frame)
{
    if (frame->kind == FRAME_FILE && frame->module->path[0]) /* a bare build id is not in the cache */
        module_cache_mark(frame->module);
}

struct names_in_use {
    struct map moves;
    bool has_failed;
};

static void note_name(void *context, struct frame *frame)
{
    struct names_in_use *names = context;

    if (frame->kind == FRAME_NAMED)
        names->has_failed |= !map_put(&names->moves, frame->offset, (void *)frame->offset);
}

static void move_name(void *moves, struct frame *frame)
{
    if (frame->kind == FRAME_NAMED)
        frame->offset = (uintptr_t)map_get(moves, frame->offset);
}

/* Forgets the runtimes' names, but for those in saved stacks. */
static struct error *purge_names(const struct capture *capture)
{
    struct names_in_use names = {0};

    visit_saved_frames(capture, (struct frame_visitor){note_name, &names});

    SCOPED(map) struct map moves = names.moves;
    TRY_ALLOC(!names.has_failed);
    TRY(runtimes_reset(&capture->runtimes, &moves));
    visit_saved_frames(capture, (struct frame_visitor){move_name, &moves});
    return NULL;
}

struct error *capture_reset(struct capture *capture)
{
    visit_saved_frames(capture, (struct frame_visitor){.visit = mark_module});
    if (!capture->tracker)
        TRY(chain_decoder_purge(capture->samples.stacks.chains,
                                &(struct module_listener){evict_module, capture}));
    TRY(symbolizer_restart(capture->symbolizer));
    if (!capture->sink_keeps_stacks && runtimes_have_many_names(&capture->runtimes))
        TRY(purge_names(capture));
    return capture->tracker ? tracker_purge(capture->tracker, oldest_event_to_come(capture),
                                            &(struct module_listener){forget_module, capture})
                            : NULL;
}

void capture_discard(struct capture *capture)
{
    capture->samples.discards = true;
}

/*
 * The kernel does not start a program on a CPU where it is under way, as it is while preempted. Probes count
 * their own such misses; these are the hooks that keep track of processes and threads. The one on sys_enter
 * only looks out for 32-bit calls, and needs to see just one.
 */
static void warn_of_skipped_hooks(const struct capture *capture)
{
    struct bpf_program *program;

    bpf_object__for_each_program (program, capture->bpf) {
        const char *section = bpf_program__section_name(program);
        struct bpf_prog_info info = {0};

        if ((!strncmp(section, "raw_tp/", 7) || !strncmp(section, "tp_btf/", 7)) &&
            strcmp(section, "raw_tp/sys_enter") != 0 && bpf_program__autoload(program) &&
            !bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &(uint32_t){sizeof(info)}) &&
            info.recursion_misses)
            text_printf(capture->samples.pipeline->warnings,
                        "the kernel skipped our hook on %s for %llu of its events, in any process\n",
                        strchr(section, '/') + 1, info.recursion_misses);
    }
}

struct error *capture_stop(struct capture *capture)
{
    target_set_active(capture->target, false);
    warn_of_skipped_hooks(capture);
    TRY(channel_finish(capture->channel));
    if (capture->infos) /* for its warnings */
        TRY(tracker_catch_up(capture->tracker));
    return collect_counts(capture);
}
