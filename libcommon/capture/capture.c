#include "capture/capture.h"

#include <bpf/bpf.h>

#include "base/clock.h"
#include "capture/chain_decoder.h"
#include "capture/code_moves.h"
#include "capture/kernel_namer.h"
#include "capture/label_reader.h"
#include "capture/stack_decoder.h"
#include "capture/tracer_frames.h"
#include "capture/watcher.h"
#include "runtimes/perf_map/jit_frames.h"

/* How long after its timestamp an event may yet reach the buffer, if its program was preempted. */
#define LONGEST_DELAY SECOND

struct capture {
    struct bpf_object *bpf;
    struct target *target;
    struct locator *locator;
    struct symbolizer *symbolizer;
    struct tracker *tracker;     /* NULL if no mappings are needed */
    struct process_infos *infos; /* NULL if nothing is read from applications */
    struct label_reader *labels;
    struct python_frames python;
    struct jit_frames *jit; /* NULL with no tracker */
    struct text warnings;
    struct stack_decoder *decoder;
    struct channel *channel;
    struct kernel_name_service kernel_names;
    uint32_t max_frames;
    bool hides_tracer;
    struct error *(*after_batch)(void *context, bool is_last);
    void *context;
    uint64_t emptied_at;
};

static bool has_mapped_stacks(const struct capture_request *request)
{
    return request->stacks.user && request->stacks.unwinding != UNWIND_BUILD_IDS_ONLY;
}

static bool reads_python(const struct capture_request *request)
{
    return request->stacks.python && has_mapped_stacks(request);
}

static bool follows_processes(const struct capture_request *request)
{
    return request->labels.application || request->needs_mappings || has_mapped_stacks(request);
}

static struct error *load(const struct capture_request *request, struct target *target)
{
    struct bpf_object *bpf = *request->skeleton->obj;
    struct capture_settings *settings = request->settings;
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
        .python = reads_python(request),
        .python_lines = request->naming.lines,
        .application = request->labels.application,
        .cgroup = request->labels.cgroup,
    };
    process_infos_configure(bpf, request->labels.application || has_mapped_stacks(request));
    code_moves_configure(bpf, follows_processes(request));
    TRY(loader_check_host());
    TRY(target_configure(target, bpf, &settings->target));
    TRY(channel_configure(bpf, &request->channel, settings));
    TRY(chain_decoder_configure(bpf, by_frame_pointer ? request->stacks.buckets : 1));
    TRY(loader_load(request->loading, request->skeleton));
    return target_attach(target, bpf);
}

static struct error *let_go(void *context, const struct module *module, bool *may_close)
{
    struct capture *capture = context;

    /* Events must not wait for a download. */
    *may_close =
        !symbolizer_has_pending(capture->symbolizer, module) || !locator_may_download(capture->locator);
    if (!*may_close)
        return NULL;
    TRY(symbolizer_forget(capture->symbolizer, module));
    stack_decoder_forget(capture->decoder, module);
    locator_forget(capture->locator, module);
    return NULL;
}

static struct error *on_process_event(void *context, const struct process_event *event)
{
    const struct capture *capture = context;

    TRY(jit_frames_on_event(capture->jit, event));
    return capture->infos ? process_infos_on_event(capture->infos, event) : NULL;
}

static struct error *follow_processes(struct capture *capture, const struct capture_request *request)
{
    const struct process_info_needs needs = {
        request->labels.application, reads_python(request) ? &capture->python : NULL, &capture->warnings};

    if (needs.labels || has_mapped_stacks(request))
        TRY(process_infos_new(capture->bpf, needs, &capture->infos));
    TRY(jit_frames_new(target_proc(capture->target), &capture->warnings, &capture->jit));
    TRY(channel_wake_on(capture->channel, jit_frames_timer(capture->jit)));
    TRY(tracker_start(capture->bpf, capture->target, (struct module_listener){let_go, capture},
                      (struct process_listener){on_process_event, capture}, &capture->tracker));
    if (!capture->infos)
        return NULL;
    TRY(channel_wake_on(capture->channel, tracker_news(capture->tracker)));
    /* So that --where misses nothing of the processes that are running already. */
    while (needs.labels && tracker_has_work(capture->tracker))
        TRY(tracker_poll(capture->tracker, 0));
    return process_infos_update(capture->infos, capture->tracker);
}

struct error *capture_open(const struct capture_request *request, struct target *target,
                           struct locator *locator, struct capture **result)
{
    AUTO(capture) struct capture *capture = malloc(sizeof(*capture));

    TRY_ALLOC(capture);
    *capture = (struct capture){.bpf = *request->skeleton->obj,
                                .target = target,
                                .locator = locator,
                                .max_frames = request->stacks.max_frames,
                                .hides_tracer = request->hides_tracer,
                                .after_batch = request->after_batch,
                                .context = request->context};
    if (follows_processes(request))
        watcher_prepare();
    TRY(load(request, target));
    TRY(symbolizer_new(locator, kernel_namer_for(capture->bpf, &capture->kernel_names), request->naming,
                       &capture->symbolizer));
    TRY(channel_open(capture->bpf, request->handler, request->context, &capture->channel));
    if (follows_processes(request))
        TRY(follow_processes(capture, request));
    TRY(label_reader_new(target_proc(target), capture->tracker,
                         request->labels.application ? capture->infos : NULL, request->labels.cgroup,
                         &capture->labels));
    TRY(stack_decoder_new(capture->bpf, capture->tracker, locator, request->stacks.max_frames,
                          &capture->decoder));
    *result = TAKE(capture);
    return NULL;
}

void capture_free(struct capture *capture)
{
    if (!capture)
        return;
    channel_free(capture->channel);
    symbolizer_free(capture->symbolizer);
    stack_decoder_free(capture->decoder);
    label_reader_free(capture->labels);
    tracker_free(capture->tracker);
    process_infos_free(capture->infos);
    python_frames_deinit(&capture->python);
    jit_frames_free(capture->jit);
    text_deinit(&capture->warnings);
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

struct error *capture_poll(struct capture *capture, bool *busy)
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
    if (capture->after_batch)
        TRY(capture->after_batch(capture->context, false));
    if (capture->jit)
        TRY(jit_frames_poll(capture->jit, false));
    if (capture->tracker)
        TRY(tracker_poll(capture->tracker, MAX(capture->emptied_at, LONGEST_DELAY) - LONGEST_DELAY));
    *busy = !emptied || (capture->tracker && tracker_has_work(capture->tracker)) ||
            (capture->infos && process_infos_has_work(capture->infos));
    return NULL;
}

struct error *capture_name_late(struct capture *capture)
{
    return capture->jit ? jit_frames_poll(capture->jit, true) : NULL;
}

static struct error *forget_module(void *context, const struct module *module, bool *may_free)
{
    struct capture *capture = context;

    *may_free = true;
    stack_decoder_forget(capture->decoder, module);
    locator_forget(capture->locator, module);
    python_frames_forget(&capture->python, module);
    if (capture->infos)
        process_infos_forget(capture->infos, module);
    return NULL;
}

struct error *capture_reset(struct capture *capture)
{
    if (!capture->tracker)
        TRY(stack_decoder_purge(capture->decoder, &(struct module_listener){let_go, capture}));
    TRY(symbolizer_restart(capture->symbolizer));
    if (!capture->tracker)
        return NULL;
    return tracker_purge(capture->tracker, MAX(capture->emptied_at, LONGEST_DELAY) - LONGEST_DELAY,
                         &(struct module_listener){forget_module, capture});
}

/*
 * The kernel does not start a program on a CPU where it is under way, as it is while preempted. Probes count
 * their own such misses; these are the hooks that keep track of processes and threads.
 */
static void warn_of_skipped_hooks(struct capture *capture)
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
            text_printf(&capture->warnings,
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
    return capture->after_batch ? capture->after_batch(capture->context, true) : NULL;
}

struct error *capture_labels(struct capture *capture, struct bytes *record, const struct label_set **labels)
{
    const struct event_header *header = (const void *)record->data;

    if (record->size < sizeof(*header) || header->labels_size > record->size - sizeof(*header))
        return error_new("BPF sent a record of only %zu bytes", record->size);
    record->size -= header->labels_size;
    return label_reader_read(capture->labels, header,
                             (struct bytes){record->data + record->size, header->labels_size}, labels);
}

struct text *capture_warnings(struct capture *capture)
{
    return &capture->warnings;
}

struct error *capture_name_generated(struct capture *capture, uint32_t pid, uint64_t from, uint64_t until,
                                     struct stack *stack)
{
    const struct address_space *space;

    if (!capture->jit || !stack_has_generated_code(stack))
        return NULL;
    TRY(capture_address_space(capture, pid, until, &space));
    return jit_frames_name(capture->jit, pid, space, (struct time_span){from, until}, stack);
}

struct error *capture_decode(struct capture *capture, const struct stack_record *record, struct bytes rest,
                             struct walk_rules *steps, const struct stack **stack)
{
    const struct event_header *header = &record->charge.header;
    struct reader reader = reader_at(rest, 0);
    struct stack *decoded;

    TRY(stack_decoder_decode(capture->decoder, record, reader_take(&reader, record->user.size), steps,
                             &decoded));
    TRY(python_frames_merge(&capture->python, reader_take(&reader, reader_left(&reader)), capture->max_frames,
                            decoded));
    TRY(capture_name_generated(capture, header->pid, header->time, header->time, decoded));
    *stack = decoded;
    return capture->hides_tracer ? drop_tracer_frames(capture->symbolizer, decoded) : NULL;
}

struct error *capture_address_space(struct capture *capture, uint32_t pid, uint64_t time,
                                    const struct address_space **space)
{
    *space = NULL;
    return capture->tracker ? tracker_find(capture->tracker, pid, time, space) : NULL;
}

struct error *capture_counters(const struct capture *capture, uint64_t counters[COUNTER_COUNT])
{
    return channel_counters(capture->channel, counters);
}

uint64_t capture_mapping_overflows(const struct capture *capture)
{
    return capture->tracker ? tracker_overflows(capture->tracker) : 0;
}

struct symbolizer *capture_symbolizer(const struct capture *capture)
{
    return capture->symbolizer;
}
