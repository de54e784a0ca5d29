#include "capture/capture.h"

#include "base/clock.h"
#include "capture/chain_decoder.h"
#include "capture/kernel_namer.h"
#include "capture/label_reader.h"
#include "capture/loader.h"
#include "capture/stack_decoder.h"
#include "capture/tracer_frames.h"

/* How long after its timestamp an event may yet reach the buffer, if its program was preempted. */
#define LONGEST_DELAY SECOND

struct capture {
    struct bpf_object *bpf;
    struct target *target;
    struct locator *locator;
    struct symbolizer *symbolizer;
    struct tracker *tracker; /* NULL if no mappings are needed */
    struct layouts *layouts; /* NULL if nothing is read from applications */
    struct label_reader *labels;
    struct text warnings;
    struct stack_decoder *decoder;
    struct channel *channel;
    struct kernel_name_service kernel_names;
    bool hides_tracer;
    struct error *(*after_batch)(void *context, bool is_last);
    void *context;
    uint64_t emptied_at;
};

static struct error *load(const struct capture_request *request, struct target *target)
{
    struct bpf_object *bpf = *request->skeleton->obj;
    struct capture_settings *settings = request->settings;
    const bool by_frame_pointer = request->stacks.unwinding != UNWIND_AUTO;
    const bool copies = request->stacks.user && request->stacks.unwinding != UNWIND_BUILD_IDS_ONLY;

    settings->stack = (struct stack_settings){
        .kernel = request->stacks.kernel,
        .user = request->stacks.user,
        .by_frame_pointer = by_frame_pointer,
        .max_frames = request->stacks.max_frames,
        .max_bytes = MAX(copies ? request->stacks.max_bytes : 0,
                         by_frame_pointer ? (uint32_t)sizeof(struct frame_chain) : 0),
    };
    settings->labels =
        (struct label_settings){.application = request->labels.application, .cgroup = request->labels.cgroup};
    layouts_configure(bpf, request->labels.application);
    TRY(loader_check_host());
    TRY(target_configure(target, bpf, &settings->target));
    TRY(channel_configure(bpf, &request->channel, settings));
    TRY(chain_decoder_configure(bpf, by_frame_pointer ? request->stacks.buckets : 1));
    TRY(loader_load(request->skeleton));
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

struct error *capture_open(const struct capture_request *request, struct target *target,
                           struct locator *locator, struct capture **result)
{
    AUTO(capture) struct capture *capture = malloc(sizeof(*capture));

    TRY_ALLOC(capture);
    *capture = (struct capture){.bpf = *request->skeleton->obj,
                                .target = target,
                                .locator = locator,
                                .hides_tracer = request->hides_tracer,
                                .after_batch = request->after_batch,
                                .context = request->context};
    TRY(load(request, target));
    TRY(symbolizer_new(locator, kernel_namer_for(capture->bpf, &capture->kernel_names), request->naming,
                       &capture->symbolizer));
    if (request->labels.application)
        TRY(layouts_new(capture->bpf, &capture->warnings, &capture->layouts));
    if (request->needs_mappings || capture->layouts ||
        (request->stacks.user && request->stacks.unwinding != UNWIND_BUILD_IDS_ONLY))
        TRY(tracker_start(target, (struct module_listener){let_go, capture},
                          capture->layouts ? layouts_listener(capture->layouts)
                                           : (struct process_listener){0},
                          &capture->tracker));
    TRY(label_reader_new(target_proc(target), capture->tracker, capture->layouts, request->labels.cgroup,
                         &capture->labels));
    TRY(stack_decoder_new(capture->bpf, capture->tracker, locator, request->stacks.max_frames,
                          &capture->decoder));
    TRY(channel_open(capture->bpf, request->handler, request->context, &capture->channel));
    if (capture->layouts) {
        TRY(channel_wake_on(capture->channel, tracker_news(capture->tracker)));
        /* Processes that are running already have their labels from the first event on. */
        while (tracker_has_work(capture->tracker))
            TRY(tracker_tend(capture->tracker, 0));
        TRY(layouts_update(capture->layouts, capture->tracker));
    }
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
    layouts_free(capture->layouts);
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

    if (capture->layouts)
        TRY(layouts_update(capture->layouts, capture->tracker));
    TRY(channel_read(capture->channel, &emptied));
    if (emptied)
        capture->emptied_at = now;
    if (capture->after_batch)
        TRY(capture->after_batch(capture->context, false));
    if (capture->tracker)
        TRY(tracker_tend(capture->tracker, MAX(capture->emptied_at, LONGEST_DELAY) - LONGEST_DELAY));
    *busy = !emptied || (capture->tracker && tracker_has_work(capture->tracker)) ||
            (capture->layouts && layouts_has_work(capture->layouts));
    return NULL;
}

struct error *capture_stop(struct capture *capture)
{
    target_set_active(capture->target, false);
    TRY(channel_finish(capture->channel));
    if (capture->layouts) /* for its warnings */
        TRY(tracker_catch_up(capture->tracker));
    return capture->after_batch ? capture->after_batch(capture->context, true) : NULL;
}

struct error *capture_labels(struct capture *capture, struct bytes *record, const struct label_set **labels)
{
    const struct event_header *header = (const void *)record->data;

    if (record->size < sizeof(*header) || header->annex_size > record->size - sizeof(*header))
        return error_new("BPF sent a record of only %zu bytes", record->size);
    record->size -= header->annex_size;
    return label_reader_read(capture->labels, header,
                             (struct bytes){record->data + record->size, header->annex_size}, labels);
}

struct text *capture_warnings(struct capture *capture)
{
    return &capture->warnings;
}

struct error *capture_decode(struct capture *capture, const struct stack_record *record, struct bytes rest,
                             struct walk_rules *steps, const struct stack **stack)
{
    struct stack *decoded;

    TRY(stack_decoder_decode(capture->decoder, record, rest, steps, &decoded));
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
