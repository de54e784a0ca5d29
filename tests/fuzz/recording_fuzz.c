/* Folded text, JSON and pprof, read back as stackview does it, and written in every format. */
#include "base/file.h"
#include "base/gzip.h"
#include "formats/folded_reader.h"
#include "formats/format.h"
#include "formats/frame_filter.h"
#include "formats/input.h"
#include "formats/pprof.h"
#include "sample/selection.h"
#include "targets.h"

struct replay {
    struct locator *locator;
    struct symbolizer *symbolizer;
    struct aggregate *aggregate;
    struct recording recording;
    struct accounts accounts;
};

static struct error *on_sample(void *context, struct sample *sample)
{
    const struct weight *weight = &sample->weight;
    struct replay *replay = context;
    enum aggregate_outcome outcome;

    if (weight->value > INT64_MAX - replay->accounts.seen)
        return error_new("too much");
    replay->accounts.seen += weight->value;
    TRY(aggregate_add(replay->aggregate, &sample->labels, sample->stack, weight, &outcome));
    return sample->span.until ? aggregate_add_time(replay->aggregate, sample->span, weight) : NULL;
}

static void on_error(void *context __attribute__((unused)), struct error *error)
{
    error_free(error);
}

static void replay_init(struct replay *replay)
{
    const struct naming_options naming = {
        .raw = RAW_IF_NAMELESS, .inlines = true, .lines = true, .demangle = true};

    *replay = (struct replay){
        .recording = {.on_sample = on_sample, .on_error = on_error, .context = replay, .keeps_lines = true}};
    require_ok(locator_new(&(struct locator_options){0}, &replay->locator));
    require_ok(symbolizer_new(replay->locator, (struct kernel_namer){0}, naming, &replay->symbolizer));
    require_ok(aggregate_new(
        &(struct aggregate_options){.max_rows = SIZE_MAX, .keeps_all_values = true, .max_ticks = 1000},
        replay->symbolizer, &replay->aggregate));
}

static void replay_deinit(struct replay *replay)
{
    accounts_deinit(&replay->accounts);
    aggregate_free(replay->aggregate);
    symbolizer_free(replay->symbolizer);
    locator_free(replay->locator);
    recording_deinit(&replay->recording);
}

static void write_report(const struct report *report, const struct format *writer)
{
    AUTO_FREE char *output = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&output, &size);

    REQUIRE(stream);
    require_ok(writer->write(report, stream));
    REQUIRE(!fclose(stream));
    if (!writer->is_binary)
        require_printable(output, size);
}

static bool write_reports(struct replay *replay)
{
    const struct recording *recording = &replay->recording;
    const struct report report = {
        .aggregate = replay->aggregate,
        .symbolizer = replay->symbolizer,
        .accounts = &replay->accounts,
        .tool = "symbolize",
        .style = {.frames = {.indent = " ", .module = true}, .count_indent = " "},
        .start = recording_covers(recording).from,
        .end = recording_covers(recording).until,
    };

    if (!aggregate_row_count(replay->aggregate))
        return false;
    replay->accounts.type = recording->type;
    replay->accounts.type.events = recording->type.events ?: "samples";
    for (size_t i = 0; i < aggregate_row_count(replay->aggregate); i++) {
        const struct aggregate_row row = aggregate_row(replay->aggregate, i);

        require_ok(accounts_add(&replay->accounts, replay->symbolizer, &row.stack, &row.weight));
    }
    write_report(&report, &text_format);
    write_report(&report, &folded_format);
    write_report(&report, &json_format);
    write_report(&report, &pprof_format);
    write_report(&report, &top_format);

    uint64_t dropped;
    require_ok(selection_apply(&(struct selection){.from = 20 * MILLISECOND, .until = SECOND},
                               replay->aggregate, replay->symbolizer,
                               &(struct time_span){report.start, report.end}, &dropped));
    REQUIRE(dropped <= replay->accounts.reported);
    write_report(&report, &json_format);
    return true;
}

static void read_lines(struct replay *replay, struct bytes text)
{
    AUTO_VECTOR struct frame_numbers frames = {0};
    SCOPED(text) struct text filtered = {0};

    require_ok(filter_line(text, text.size % 2, &replay->recording, replay->symbolizer, &filtered, &frames));
    while (text.size) {
        const struct folded_line line = folded_line_parse(text_take_line(&text));

        if (line.kind == LINE_STACK || line.kind == LINE_FRACTIONAL)
            error_free(folded_line_read(&line, &replay->recording));
    }
}

bool fuzz_folded(struct bytes input)
{
    SCOPED(replay) struct replay replay;

    replay_init(&replay);
    /* The size stands in for the options. */
    replay.recording.labels_leave_stack = input.size & 1;
    replay.recording.stays_folded = input.size & 2;
    for (struct reader reader = reader_at(input, 0); reader_left(&reader);) {
        const uint8_t *start = input.data + reader.position, *end = memchr(start, '\n', reader_left(&reader));

        read_lines(&replay, reader_take(&reader, end ? (size_t)(end - start) + 1 : reader_left(&reader)));
    }
    return write_reports(&replay);
}

/* The input is packed here, since no mutation of a packed one would get past its checksum. */
bool fuzz_pprof(struct bytes input)
{
    SCOPED(replay) struct replay replay;
    AUTO_FREE char *packed = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&packed, &size);

    replay_init(&replay);
    REQUIRE(stream);
    require_ok(gzip_write(input, stream));
    REQUIRE(!fclose(stream));
    error_free(pprof_read(input, &replay.recording));
    error_free(pprof_read((struct bytes){(const uint8_t *)packed, size}, &replay.recording));
    return write_reports(&replay);
}

/* Any file, though the seeds are JSON. */
bool fuzz_json(struct bytes input)
{
    SCOPED(replay) struct replay replay;

    replay_init(&replay);
    replay.recording.keeps_nameless = input.size & 1;

    AUTO(stream) FILE *file = input.size ? fmemopen((void *)input.data, input.size, "r") : NULL;
    if (file)
        error_free(input_read(file, &replay.recording));
    return write_reports(&replay);
}
