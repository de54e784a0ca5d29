#include "capture/capture.h"

#include <bpf/bpf.h>

#include "capture/code_moves.h"
#include "capture/kernel_frames.h"
#include "capture/watcher.h"

/* How long after its timestamp an event may yet reach the buffer, if its program was preempted. */
#define LONGEST_DELAY SECOND

/* What a count slot holds is lost if its code is replaced, so it does not stay there long. */
#define COLLECT_INTERVAL (50 * MILLISECOND)

struct capture {
    struct bpf_object *bpf;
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
};

static bool has_mapped_stacks(const struct capture_request *request)
{
    return request->stacks.user && request->stacks.unwinding != UNWIND_BUILD_IDS_ONLY;
}

static uint32_t runtimes_in_use(const struct capture_request *request)
{
    if (has_mapped_stacks(request))
        return request->stacks.runtimes;
    return request->labels.application ? request->stacks.runtimes & RUNTIMES_WITH_LABELS : 0;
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
    };
    settings->trailer = (struct trailer_settings){
        .runtimes = runtimes_in_use(request),
        .lines = request->naming.lines,
        .application_labels = request->labels.application,
        .cgroup_labels = request->labels.cgroup,
    };
    if (counts_in_kernel(bpf)) {
        channel.wakes_early = true;
        settings->count.by_thread |= request->labels.tid;
        settings->count.by_cpu = request->labels.cpu;
        TRY(count_slots_configure(bpf, request->stacks.count_slots, &settings->count));
    }
    process_infos_configure(bpf, reads_applications(request));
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

static struct error *on_process_event(void *context, const struct process_event *event)
{
    const struct capture *capture = context;

    FOR_EACH_RUNTIME (runtime, &capture->runtimes, on_process_event)
        TRY(runtime->ops->on_process_event(runtime->state, event));
    return capture->infos ? process_infos_on_event(capture->infos, event) : NULL;
}

static struct error *follow_processes(struct capture *capture, const struct capture_request *request)
{
    const struct runtime_context context = {target_proc(capture->target), request->labels.application,
                                            capture->samples.pipeline->warnings};

    TRY(runtimes_init(&capture->runtimes, runtimes_in_use(request), context));
    if (reads_applications(request))
        TRY(process_infos_new(capture->bpf, &capture->runtimes, &capture->infos));
    TRY(tracker_start(capture->bpf, capture->target, (struct module_listener){evict_module, capture},
                      (struct process_listener){on_process_event, capture}, &capture->tracker));
    capture->samples.stacks.tracker = capture->tracker;
    if (!capture->infos)
        return NULL;
    TRY(channel_wake_on(capture->channel, tracker_ready_fd(capture->tracker)));
    /* So that --where misses nothing of the processes that are running already. */
    while (context.wants_labels && tracker_has_work(capture->tracker))
        TRY(tracker_poll(capture->tracker, 0));
    return process_infos_update(capture->infos, capture->tracker);
}

struct error *capture_open(struct target *target, struct locator *locator, struct pipeline *pipeline,
                           const struct capture_request *request, struct capture **result)
{
    AUTO(capture) struct capture *capture = malloc(sizeof(*capture));

    TRY_ALLOC(capture);
    *capture = (struct capture){
        .bpf = *request->skeleton->obj,
        .target = target,
        .locator = locator,
        .samples = {.pipeline = pipeline,
                    .tool = request->decoder,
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
    TRY(stack_decoder_init(&samples->stacks, capture->bpf, locator));
    TRY(channel_open(capture->bpf, sample_decoder_decode, samples, &capture->channel));
    if (follows_processes(request))
        TRY(follow_processes(capture, request));
    TRY(label_reader_new(target_proc(target), capture->tracker,
                         request->labels.application ? capture->infos : NULL, request->labels.cgroup,
                         &samples->labels));
    if (counts_in_kernel(capture->bpf))
        TRY(count_slots_new(capture->bpf, &samples->stacks, &samples->slots));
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
        TRY(process_infos_update(capture->infos, capture->tracker));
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

struct error *capture_reset(struct capture *capture)
{
    if (capture->samples.slots)
        count_slots_mark(capture->samples.slots);
    saved_events_mark(&capture->samples.saved);
    if (!capture->tracker)
        TRY(chain_decoder_purge(capture->samples.stacks.chains,
                                &(struct module_listener){evict_module, capture}));
    TRY(symbolizer_restart(capture->symbolizer));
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
 * their own such misses; these are the hooks that keep track of processes and threads.
 */
static void warn_of_skipped_hooks(const struct capture *capture)
{
    struct bpf_program *program;

    bpf_object__for_each_program(program, capture->bpf)
    {
        const char *section = bpf_program__section_name(program);
        struct bpf_prog_info info = {0};

        if ((!strncmp(section, "raw_tp/", 7) || !strncmp(section, "tp_btf/", 7)) &&
            bpf_program__autoload(program) &&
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
