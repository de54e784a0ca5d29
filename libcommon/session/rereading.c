#include "session/rereading.h"

#include <errno.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/memory.h"
#include "cli/arguments.h"
#include "formats/folded_reader.h"
#include "formats/frame_filter.h"
#include "formats/output.h"
#include "formats/pprof_reader.h"
#include "sample/accounts_text.h"
#include "session/symbol_files.h"

enum {
    MAX_COMPLAINTS = 20, /* about the lines of one file */
};

struct rereading {
    const struct options *options;
    struct console console;
    struct output *output;
    struct locator *locator;
    struct symbolizer *symbolizer;
    struct aggregate *aggregate;
    struct recording recording;
    struct accounts accounts;
    struct text passed_through; /* lines that only folded text can hold */
    bool filters;
    size_t failures;
    uint64_t frame_bytes; /* of all stacks so far */
};

static void rereading_deinit(struct rereading *rereading)
{
    text_deinit(&rereading->passed_through);
    accounts_deinit(&rereading->accounts);
    aggregate_free(rereading->aggregate);
    symbolizer_free(rereading->symbolizer);
    locator_free(rereading->locator);
    recording_deinit(&rereading->recording);
    output_free(rereading->output);
}

static struct error *on_stack(void *context, const struct label_set *set, const struct stack *stack,
                              const struct weight *weight)
{
    struct rereading *rereading = context;
    struct event_labels labels = {.set = set};
    const uint64_t before = rereading->frame_bytes;
    enum aggregate_outcome outcome;

    rereading->frame_bytes += (stack->frames.count + 1) * sizeof(struct named_frame);
    TRY(memory_check_growth(before, rereading->frame_bytes));
    if (weight->value > INT64_MAX - rereading->accounts.seen)
        return error_new("its counts add up to more than 2^63; the rest was left out");
    rereading->accounts.seen += weight->value;
    if (event_labels_match(&labels, &rereading->options->conditions))
        return aggregate_add(rereading->aggregate, &labels, stack, weight, &outcome);
    rereading->accounts.filtered += weight->value;
    return NULL;
}

static void complain(struct rereading *rereading, struct error *error)
{
    console_clear_status(&rereading->console);
    conclude(rereading->options->tool, error);
    rereading->failures++;
}

static struct error *add_line(struct rereading *rereading, const struct folded_line *line)
{
    const struct options *options = rereading->options;
    const bool stays_folded = options->format == &folded_format;
    const enum root_labels roots =
        options->has_label_keys || options->shows_all_labels ? LABELS_LEAVE_STACK : LABELS_STAY_FRAMES;

    if (line->kind == LINE_FRACTIONAL && stays_folded && !line->has_raw_frame && !options->has_label_keys &&
        !options->conditions.count) {
        text_append_escaped_bytes(&rereading->passed_through, line->text.data, line->text.size);
        text_append(&rereading->passed_through, "\n");
        TRY_ALLOC(!rereading->passed_through.failed);
        return NULL;
    }
    rereading->recording.measure.unit = rereading->recording.measure.unit ?: "samples";
    return folded_line_read(line, roots, stays_folded, &rereading->recording);
}

/* Appends up to a newline. Unlike getline(), it gives up on a line that does not fit. */
static struct error *read_line(FILE *file, struct text *line)
{
    char block[4096];
    int byte = 0;

    while (byte != '\n' && byte != EOF) {
        size_t size = 0;

        while (size < sizeof(block) && byte != '\n' && (byte = getc_unlocked(file)) != EOF)
            block[size++] = (char)byte;
        TRY(memory_check_growth(line->chars.count, line->chars.count + size));
        text_append_bytes(line, block, size);
        TRY_ALLOC(!line->failed);
    }
    return ferror(file) ? error_errno(errno, "cannot read it") : NULL;
}

static struct bytes bytes_of(const struct text *text)
{
    return (struct bytes){(const uint8_t *)text_string(text), text->chars.count};
}

/* `text` is what has been read of the file already, here and below. */
static struct error *read_folded(struct rereading *rereading, FILE *file, struct text *text, const char *name)
{
    size_t bad_lines = 0, number = 0;

    if (rereading->recording.measure.counts_time)
        return error_new("folded text cannot be added to a profile of waits; give it in a run of its own");
    if (folded_is_utf16(bytes_of(text)))
        return error_new("it is UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`");
    for (;; text_clear(text)) {
        TRY(read_line(file, text));
        if (!text->chars.count)
            break;
        for (struct bytes rest = bytes_of(text); rest.size;) {
            const struct folded_line line = folded_line_parse(folded_next_line(&rest));

            number++;
            if (line.kind == LINE_BAD && ++bad_lines <= MAX_COMPLAINTS)
                complain(rereading, error_new("%s: line %zu was left out: %s", name, number, line.problem));
            else if (line.kind == LINE_STACK || line.kind == LINE_FRACTIONAL)
                TRY(add_line(rereading, &line));
        }
    }
    return bad_lines > MAX_COMPLAINTS ? error_new("%zu more lines were left out", bad_lines - MAX_COMPLAINTS)
                                      : NULL;
}

static struct error *read_pprof(struct rereading *rereading, FILE *file, struct text *text)
{
    char block[16384];

    for (size_t size; (size = fread(block, 1, sizeof(block), file));) {
        TRY(memory_check_growth(text->chars.count, text->chars.count + size));
        text_append_bytes(text, block, size);
    }
    if (ferror(file))
        return error_errno(errno, "cannot read it");
    TRY_ALLOC(!text->failed);
    return pprof_read(bytes_of(text), &rereading->recording);
}

static struct error *read_recording(struct rereading *rereading, FILE *file, const char *name)
{
    SCOPED(text) struct text text = {0};
    char start[4096];

    text_append_bytes(&text, start, fread(start, 1, sizeof(start), file));
    return pprof_may_start_with(bytes_of(&text)) ? read_pprof(rereading, file, &text)
                                                 : read_folded(rereading, file, &text, name);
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
        TRY(filter_preview_line(next_line(&rest), &rereading->recording, rereading->symbolizer, &above));
    for (struct bytes rest = lines; rest.size; frames.count = 0) {
        text_clear(&named);
        TRY(filter_line(next_line(&rest), &rereading->recording, rereading->symbolizer, &named, &frames));
        fwrite(text_string(&named), 1, named.chars.count, output_stream(rereading->output));
        rereading->accounts.seen++;
        if (frames.count)
            TRY(accounts_add(
                &rereading->accounts, rereading->symbolizer,
                &(struct numbered_stack){.user = {.frames = frames.items, .count = (uint32_t)frames.count}},
                &(struct weight){.value = 1, .events = 1}));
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
            TRY(filter_lines(rereading, bytes_of(&text)));
            text_clear(&text);
        }
        text_append_bytes(&text, rest, (size_t)(block + size - rest));
        TRY_ALLOC(!text.failed);
    }
    return filter_lines(rereading, bytes_of(&text));
}

static struct error *read_file(struct rereading *rereading, const char *path)
{
    const bool is_stdin = !strcmp(path, "-");
    const char *name = is_stdin ? "stdin" : path;
    AUTO(stream) FILE *opened = is_stdin ? NULL : fopen(path, "re");
    FILE *file = is_stdin ? stdin : opened;

    if (!file)
        return error_errno(errno, "%s", path);

    struct error *error =
        rereading->filters ? filter(rereading, fileno(file)) : read_recording(rereading, file, name);
    return error ? error_context(error, "%s", name) : NULL;
}

static struct error *write_report(struct rereading *rereading)
{
    const struct options *options = rereading->options;
    const struct measure *measure = &rereading->recording.measure;
    struct report report = {
        .aggregate = rereading->aggregate,
        .symbolizer = rereading->symbolizer,
        .accounts = &rereading->accounts,
        .tool = options->tool,
        .period = measure->period,
        .style = options->style,
        .start = measure->start,
        .end = measure->start + measure->duration,
    };

    rereading->accounts.unit = measure->unit ?: "samples";
    rereading->accounts.counts_time = report.style.counts_time = measure->counts_time;
    if (options->has_label_keys)
        report.style.root = ROOT_LABELS;
    TRY(accounts_add_aggregate(&rereading->accounts, rereading->symbolizer, rereading->aggregate));
    TRY(options->format->write(&report, output_stream(rereading->output)));
    fputs(text_string(&rereading->passed_through), output_stream(rereading->output));
    return output_commit(rereading->output);
}

static void say_how_it_went(struct rereading *rereading)
{
    SCOPED(text) struct text lines = {0};

    symbol_files_warn(rereading->locator, true, &rereading->console);
    accounts_list_nameless(&rereading->accounts, rereading->options->tool, &lines);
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
        .recording = {.on_stack = on_stack, .context = &rereading, .keeps_lines = options->naming.lines},
    };
    const struct aggregate_options aggregate = {
        .keys = options_aggregate_keys(options), .max_rows = SIZE_MAX, .keeps_all_values = true};

    TRY(symbol_files_open(options, &rereading.console, &rereading.locator));
    TRY(output_open(options->output_path, -1, &rereading.output));
    TRY(symbolizer_new(rereading.locator, (struct kernel_namer){0}, options->naming, &rereading.symbolizer));
    TRY(aggregate_new(&aggregate, rereading.symbolizer, &rereading.aggregate));
    VECTOR_FOR_EACH (path, paths) {
        struct error *error = read_file(&rereading, *path);

        if (error && (error->code == EPIPE || error->code == ENOMEM))
            return error;
        if (error)
            complain(&rereading, error);
    }
    *was_whole = !rereading.failures;
    /* An earlier file of that name is worth more than an empty report. */
    if (rereading.failures && !rereading.accounts.seen && !rereading.passed_through.chars.count)
        return NULL;
    TRY(filters ? output_commit(rereading.output) : write_report(&rereading));
    say_how_it_went(&rereading);
    return NULL;
}
