#include "session/rereading.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "formats/frame_filter.h"
#include "formats/input.h"
#include "sample/accounts_text.h"
#include "session/sinks.h"
#include "session/symbol_files.h"

/* The files that are added up into one report. */
struct input_set {
    struct rereading *rereading;
    struct recording recording;
    struct pipeline pipeline;
    uint64_t untimed; /* the sum of the values that came without a time */
};

struct rereading {
    const struct options *options;
    const struct rereading_request *request;
    struct console console;
    struct output *output;
    struct locator *locator;
    struct input_set own;
    struct input_set base;
    const char *name; /* of the file in hand */
    struct text warnings;
    size_t failures;
    uint64_t frame_bytes; /* of all stacks so far */
    bool is_in_waker;     /* as filter_is_in_waker() last said */
};

static void rereading_deinit(struct rereading *rereading)
{
    pipeline_deinit(&rereading->own.pipeline);
    pipeline_deinit(&rereading->base.pipeline);
    symbolizer_free(rereading->own.pipeline.symbolizer);
    symbolizer_free(rereading->base.pipeline.symbolizer);
    locator_free(rereading->locator);
    recording_deinit(&rereading->own.recording);
    recording_deinit(&rereading->base.recording);
    text_deinit(&rereading->warnings);
    output_free(rereading->output);
}

struct options options_for_recordings(const char *tool)
{
    struct options options = options_for(tool);

    options.max_memory = UINT64_MAX;
    options.max_rows = SIZE_MAX;
    options.is_rereading = true;
    options.naming.raw = RAW_IF_NAMELESS;
    options.timeline = true;
    return options;
}

static struct error *on_sample(void *context, struct sample *sample)
{
    struct input_set *set = context;
    struct rereading *rereading = set->rereading;
    const uint64_t before = rereading->frame_bytes;
    uint64_t depth = 0;

    VECTOR_FOR_EACH (frame, &sample->stack->frames)
        depth += frame->kind == FRAME_NAMED ? ((const struct named_frame *)frame->offset)->inlined_count : 0;
    if (depth > MOST_STACK_FRAMES)
        return error_new("a stack has more than %d inlined frames", MOST_STACK_FRAMES);
    rereading->frame_bytes += (sample->stack->frames.count + 1) * sizeof(struct named_frame);
    set->untimed += sample->span.until ? 0 : sample->weight.value;
    TRY(memory_check_growth(before, rereading->frame_bytes));
    return pipeline_add_recorded(&set->pipeline, sample);
}

static void complain(struct rereading *rereading, struct error *error)
{
    console_clear_status(&rereading->console);
    conclude(rereading->options->tool, error);
    rereading->failures++;
}

static void on_error(void *context, struct error *error)
{
    struct rereading *rereading = ((struct input_set *)context)->rereading;

    complain(rereading, error_context(error, "%s", rereading->name));
}

/* Takes a line off `text`. */
static struct bytes next_line(struct bytes *text)
{
    const uint8_t *newline = memchr(text->data, '\n', text->size);
    const struct bytes line = {text->data, newline ? (size_t)(newline + 1 - text->data) : text->size};

    *text = (struct bytes){text->data + line.size, text->size - line.size};
    return line;
}

static struct error *filter_lines(struct rereading *rereading, struct bytes lines)
{
    SCOPED(text) struct text named = {0};
    AUTO_VECTOR struct frame_numbers frames = {0};
    const struct module *above = NULL;
    bool is_in_waker = rereading->is_in_waker;

    for (struct bytes rest = lines; rest.size;) {
        const struct bytes line = next_line(&rest);

        if (!(is_in_waker = filter_is_in_waker(line, is_in_waker)))
            TRY(filter_preview_line(line, &rereading->own.recording, rereading->own.pipeline.symbolizer,
                                    &above));
    }
    for (struct bytes rest = lines; rest.size; frames.count = 0) {
        const struct bytes line = next_line(&rest);

        text_clear(&named);
        rereading->is_in_waker = filter_is_in_waker(line, rereading->is_in_waker);
        TRY(filter_line(line, rereading->is_in_waker, &rereading->own.recording,
                        rereading->own.pipeline.symbolizer, &named, &frames));
        fwrite(text_string(&named), 1, named.chars.count, output_stream(rereading->output));
        TRY(pipeline_add_printed(
            &rereading->own.pipeline,
            &(struct numbered_stack){.user = {.frames = frames.items, .count = frames.count}}));
    }
    return output_flush(rereading->output);
}

/* Takes the whole lines that have arrived so far, since they may come from a tool that is still running. */
static struct error *filter(struct rereading *rereading, int fd)
{
    SCOPED(text) struct text text = {0};
    char block[65536];

    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(fd, block, sizeof(block))));) {
        if (size < 0)
            return error_errno(errno, "cannot read it");

        const char *newline = memrchr(block, '\n', (size_t)size), *rest = newline ? newline + 1 : block;
        TRY(memory_check_growth(text.chars.count, text.chars.count + (size_t)size));
        if (newline) {
            text_append_bytes(&text, block, (size_t)(rest - block));
            TRY_ALLOC(!text.failed);
            TRY(filter_lines(rereading, text_bytes(&text)));
            text_clear(&text);
        }
        text_append_bytes(&text, rest, (size_t)(block + size - rest));
        TRY_ALLOC(!text.failed);
    }
    return filter_lines(rereading, text_bytes(&text));
}

static struct error *read_file(struct input_set *set, const char *path)
{
    struct rereading *rereading = set->rereading;
    const bool is_stdin = !strcmp(path, "-");
    AUTO(stream) FILE *opened = is_stdin ? NULL : fopen(path, "re");
    FILE *file = is_stdin ? stdin : opened;

    if (!file)
        return error_errno(errno, "%s", path);
    rereading->name = is_stdin ? "stdin" : path;

    struct error *error =
        rereading->request->filters ? filter(rereading, fileno(file)) : input_read(file, &set->recording);
    return error ? error_context(error, "%s", rereading->name) : NULL;
}

static struct error *read_set(struct rereading *rereading, const struct path_list *paths,
                              struct input_set *set)
{
    const struct options *options = rereading->options;
    const bool stays_folded = options->format == &folded_format;
    const bool needs_frames = rereading->request->selection.focus || options->drops_native_frames;

    *set = (struct input_set){
        .rereading = rereading,
        .recording = {.on_sample = on_sample,
                      .on_error = on_error,
                      .context = set,
                      .keeps_lines = options->naming.lines,
                      .drops_inlined = !options->naming.inlines,
                      .keeps_nameless = rereading->request->is_viewing && !options->files.supplied.count,
                      .labels_leave_stack = options->has_label_keys || options->shows_all_labels,
                      .stays_folded = stays_folded,
                      .needs_frames = needs_frames,
                      .passes_fractions = stays_folded && !needs_frames && !options->has_label_keys &&
                                          !options->filter.conditions.count,
                      .wanted_type = rereading->request->sample_type},
        .pipeline = {.filter = &options->filter},
    };
    TRY(symbolizer_new(rereading->locator, (struct kernel_namer){0}, options->naming,
                       &set->pipeline.symbolizer));
    TRY(aggregate_sink_open(options, set->pipeline.symbolizer, rereading->output, &set->pipeline.sink));
    VECTOR_FOR_EACH (path, paths) {
        struct error *error = read_file(set, *path);

        if (error && (error->code == EPIPE || error->code == ENOMEM || set->recording.is_mixed ||
                      (set->recording.has_false_stacks && rereading->request->is_viewing)))
            return error;
        if (error)
            complain(rereading, error);
    }
    return NULL;
}

static struct error *check_times(struct input_set *set)
{
    const struct selection *selection = &set->rereading->request->selection;
    const struct time_span covers = recording_covers(&set->recording);
    const bool has_times = selection_has_times(selection);
    const bool shows_timeline = set->recording.timed.until && set->rereading->options->format->has_timeline &&
                                set == &set->rereading->own;

    if (has_times && !set->recording.timed.until)
        return error_new("the %s no times for --from and --to; record with --timeline, as JSON or pprof",
                         set == &set->rereading->base ? "base has" : "stacks have");
    if (selection->from && selection->from >= covers.until - covers.from)
        return error_new("--from is past the end of the recording; that is %.2f s long",
                         (double)(covers.until - covers.from) / (double)SECOND);
    if (set->untimed && (has_times || shows_timeline))
        text_printf(&set->rereading->warnings, "%.3g%% of the input has no times, and is left out%s\n",
                    100 * (double)set->untimed / (double)set->pipeline.accounts.seen,
                    has_times ? "" : " of the timeline");
    if (aggregate_off_timeline(aggregate_sink_aggregate(set->pipeline.sink)) &&
        (has_times || set->rereading->options->format->has_timeline))
        text_printf(&set->rereading->warnings, "the times of some stacks do not fit in memory; raise %s\n",
                    memory_limit().name ?: "`ulimit -m`");
    return NULL;
}

static struct error *make_report(struct input_set *set, struct report *report)
{
    static const struct tool_counter earlier_loss = {COUNTS_LOSS, "lost in recording",
                                                     "see that run's closing line"};
    const struct recording *recording = &set->recording;
    struct pipeline *pipeline = &set->pipeline;
    struct time_span covers = recording_covers(recording);
    uint64_t dropped;

    pipeline->accounts.type = recording->type;
    pipeline->accounts.type.events = recording->type.events ?: "samples";
    pipeline->accounts.type.counters[0] = earlier_loss;
    TRY(check_times(set));
    pipeline_count(pipeline, 0, recording->lost);
    TRY(selection_apply(&set->rereading->request->selection, aggregate_sink_aggregate(pipeline->sink),
                        pipeline->symbolizer, &covers, &dropped));
    pipeline->accounts.filtered += dropped;
    TRY(pipeline_settle(pipeline, false));
    *report = aggregate_sink_report(pipeline->sink, &pipeline->accounts, covers);
    report->origin = recording_covers(recording).from;
    return NULL;
}

static const char *why_empty(const struct accounts *accounts)
{
    return accounts->filtered ? "no stack passed --where, --focus, --from and --to" : "there are no stacks";
}

/* Returns NULL for folded text, which does not say, and so goes with anything. */
static const char *measure_of(const struct input_set *set)
{
    const struct sample_type *type = &set->recording.type;

    return type->measure ?: type->events && !strcmp(type->events, "samples") ? "cpu" : type->events;
}

static struct error *check_base(const struct rereading *rereading)
{
    const struct accounts *own = &rereading->own.pipeline.accounts,
                          *base = &rereading->base.pipeline.accounts;
    const char *own_measure = measure_of(&rereading->own), *base_measure = measure_of(&rereading->base);

    if (!own->reported || !base->reported) {
        const struct pipeline *empty = own->reported ? &rereading->base.pipeline : &rereading->own.pipeline;
        SCOPED(text) struct text keys = {0};

        options_describe_missing_keys(rereading->options, empty, "; ", &keys);
        return error_new("nothing to compare: in the %s, %s%s", own->reported ? "base" : "recording",
                         why_empty(&empty->accounts), text_string(&keys));
    }
    if (own_measure && base_measure && strcmp(own_measure, base_measure) != 0)
        return error_new("the recording measures %s, and its base %s; compare two of a kind", own_measure,
                         base_measure);
    return NULL;
}

static void warn_of_missing_keys(struct rereading *rereading, const struct input_set *set, const char *lead)
{
    const size_t before = rereading->warnings.chars.count;

    if (set->pipeline.accounts.seen)
        options_describe_missing_keys(rereading->options, &set->pipeline, lead, &rereading->warnings);
    if (rereading->warnings.chars.count > before)
        text_append(&rereading->warnings, "\n");
}

static struct error *write_report(struct rereading *rereading)
{
    const struct input_set *own = &rereading->own;
    FILE *stream = output_stream(rereading->output);
    struct report report, base;

    TRY(make_report(&rereading->own, &report));
    if (rereading->request->base_paths.count) {
        TRY(make_report(&rereading->base, &base));
        TRY(check_base(rereading));
        report.base = &base;
    }
    if (rereading->request->is_viewing && !report.accounts->reported &&
        !own->recording.passed_through.chars.count)
        text_printf(&rereading->warnings, "%s\n", why_empty(report.accounts));
    warn_of_missing_keys(rereading, own, "");
    warn_of_missing_keys(rereading, &rereading->base, "in the base, ");
    if (rereading->request->is_viewing && own->recording.lost)
        text_printf(&rereading->warnings, "%.3g%% of what was seen was lost during the recording\n",
                    100 * (double)own->recording.lost / (double)report.accounts->seen);
    TRY(rereading->options->format->write(&report, stream));
    fputs(text_string(&own->recording.passed_through), stream);
    return output_commit(rereading->output);
}

static void say_how_it_went(struct rereading *rereading)
{
    SCOPED(text) struct text lines = {0};

    console_warn(&rereading->console, text_string(&rereading->warnings));
    symbol_files_warn(rereading->locator, true, &rereading->console);
    accounts_list_nameless(&rereading->own.pipeline.accounts, rereading->options->tool, &lines);
    accounts_list_nameless(&rereading->base.pipeline.accounts, rereading->options->tool, &lines);
    if (!rereading->options->quiet)
        fputs(text_string(&lines), stderr);
}

static bool is_empty(const struct input_set *set)
{
    return !set->pipeline.accounts.seen && !set->recording.passed_through.chars.count;
}

/* A view has less than its recording, which cannot be made again. */
static struct error *refuse_to_replace(const struct path_list *inputs, const char *output_path)
{
    struct stat input, output;

    if (output_path_is_stdout(output_path) || stat(output_path, &output) || !S_ISREG(output.st_mode))
        return NULL;
    VECTOR_FOR_EACH (path, inputs)
        if (!(strcmp(*path, "-") ? stat(*path, &input) : fstat(STDIN_FILENO, &input)) &&
            input.st_dev == output.st_dev && input.st_ino == output.st_ino)
            return error_usage("-o %s would replace a recording that is being read; give another name",
                               output_path);
    return NULL;
}

struct error *reread_recordings(const struct options *options, const struct rereading_request *request,
                                bool *was_whole)
{
    SCOPED(rereading)
    struct rereading rereading = {
        .options = options, .request = request, .console = console_open(options->tool, options->quiet)};

    if (request->is_viewing) {
        TRY(refuse_to_replace(&request->paths, options->output_path));
        TRY(refuse_to_replace(&request->base_paths, options->output_path));
    }
    TRY(symbol_files_open(options, &rereading.console, &rereading.locator));
    TRY(output_open(options->output_path, -1, &rereading.output));
    TRY(read_set(&rereading, &request->base_paths, &rereading.base));
    TRY(read_set(&rereading, &request->paths, &rereading.own));
    *was_whole = !rereading.failures;
    /* An earlier file of that name is worth more than an empty report. */
    if (rereading.failures &&
        (is_empty(&rereading.own) || (request->base_paths.count && is_empty(&rereading.base))))
        return NULL;
    TRY(request->filters ? output_commit(rereading.output) : write_report(&rereading));
    say_how_it_went(&rereading);
    return NULL;
}
