#include "session/rereading.h"

#include <errno.h>

#include "base/file.h"
#include "base/memory.h"
#include "formats/frame_filter.h"
#include "sample/accounts_text.h"
#include "session/sinks.h"
#include "session/symbol_files.h"

struct rereading {
    const struct options *options;
    struct console console;
    struct output *output;
    struct locator *locator;
    struct recording recording;
    struct pipeline pipeline;
    const char *name; /* of the file in hand */
    bool filters;
    size_t failures;
    uint64_t frame_bytes; /* of all stacks so far */
};

static void rereading_deinit(struct rereading *rereading)
{
    pipeline_deinit(&rereading->pipeline);
    symbolizer_free(rereading->pipeline.symbolizer);
    locator_free(rereading->locator);
    recording_deinit(&rereading->recording);
    output_free(rereading->output);
}

static struct error *on_sample(void *context, struct sample *sample)
{
    struct rereading *rereading = context;
    const uint64_t before = rereading->frame_bytes;

    rereading->frame_bytes += (sample->stack->frames.count + 1) * sizeof(struct named_frame);
    TRY(memory_check_growth(before, rereading->frame_bytes));
    return pipeline_add_recorded(&rereading->pipeline, sample);
}

static void complain(struct rereading *rereading, struct error *error)
{
    console_clear_status(&rereading->console);
    conclude(rereading->options->tool, error);
    rereading->failures++;
}

static void on_error(void *context, struct error *error)
{
    complain(context, error_context(error, "%s", ((struct rereading *)context)->name));
}

static struct error *read_recording(struct rereading *rereading, FILE *file)
{
    SCOPED(text) struct text text = {0};
    char start[4096];

    text_append_bytes(&text, start, fread(start, 1, sizeof(start), file));
    return format_for_contents(text_bytes(&text))->read(file, &text, &rereading->recording);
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

    for (struct bytes rest = lines; rest.size;)
        TRY(filter_preview_line(next_line(&rest), &rereading->recording, rereading->pipeline.symbolizer,
                                &above));
    for (struct bytes rest = lines; rest.size; frames.count = 0) {
        text_clear(&named);
        TRY(filter_line(next_line(&rest), &rereading->recording, rereading->pipeline.symbolizer, &named,
                        &frames));
        fwrite(text_string(&named), 1, named.chars.count, output_stream(rereading->output));
        TRY(pipeline_add_printed(
            &rereading->pipeline,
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

static struct error *read_file(struct rereading *rereading, const char *path)
{
    const bool is_stdin = !strcmp(path, "-");
    AUTO(stream) FILE *opened = is_stdin ? NULL : fopen(path, "re");
    FILE *file = is_stdin ? stdin : opened;

    if (!file)
        return error_errno(errno, "%s", path);
    rereading->name = is_stdin ? "stdin" : path;

    struct error *error =
        rereading->filters ? filter(rereading, fileno(file)) : read_recording(rereading, file);
    return error ? error_context(error, "%s", rereading->name) : NULL;
}

static struct error *write_report(struct rereading *rereading)
{
    const struct recording *recording = &rereading->recording;
    struct pipeline *pipeline = &rereading->pipeline;
    FILE *stream = output_stream(rereading->output);

    pipeline->accounts.type = recording->type;
    pipeline->accounts.type.events = recording->type.events ?: "samples";
    TRY(pipeline_settle(pipeline, false));
    TRY(pipeline->sink->write(pipeline->sink, &pipeline->accounts,
                              (struct time_span){recording->start, recording->start + recording->duration},
                              stream));
    fputs(text_string(&recording->passed_through), stream);
    return output_commit(rereading->output);
}

static void say_how_it_went(struct rereading *rereading)
{
    SCOPED(text) struct text lines = {0};

    symbol_files_warn(rereading->locator, true, &rereading->console);
    accounts_list_nameless(&rereading->pipeline.accounts, rereading->options->tool, &lines);
    if (!rereading->options->quiet)
        fputs(text_string(&lines), stderr);
}

struct error *reread_recordings(const struct options *options, const struct path_list *paths, bool filters,
                                bool *was_whole)
{
    SCOPED(rereading)
    struct rereading rereading = {
        .options = options,
        .filters = filters,
        .console = console_open(options->tool, options->quiet),
        .recording = {.on_sample = on_sample,
                      .on_error = on_error,
                      .context = &rereading,
                      .keeps_lines = options->naming.lines,
                      .labels_leave_stack = options->has_label_keys || options->shows_all_labels,
                      .stays_folded = options->format == &folded_format,
                      .passes_fractions = options->format == &folded_format && !options->has_label_keys &&
                                          !options->filter.conditions.count},
        .pipeline.filter = &options->filter,
    };

    TRY(symbol_files_open(options, &rereading.console, &rereading.locator));
    TRY(output_open(options->output_path, -1, &rereading.output));
    TRY(symbolizer_new(rereading.locator, (struct kernel_namer){0}, options->naming,
                       &rereading.pipeline.symbolizer));
    TRY(aggregate_sink_open(options, rereading.pipeline.symbolizer, rereading.output,
                            &rereading.pipeline.sink));
    VECTOR_FOR_EACH (path, paths) {
        struct error *error = read_file(&rereading, *path);

        if (error && (error->code == EPIPE || error->code == ENOMEM))
            return error;
        if (error)
            complain(&rereading, error);
    }
    *was_whole = !rereading.failures;
    /* An earlier file of that name is worth more than an empty report. */
    if (rereading.failures && !rereading.pipeline.accounts.seen &&
        !rereading.recording.passed_through.chars.count)
        return NULL;
    TRY(filters ? output_commit(rereading.output) : write_report(&rereading));
    say_how_it_went(&rereading);
    return NULL;
}
