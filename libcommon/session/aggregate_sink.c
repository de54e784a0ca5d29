#include "session/sinks.h"

#include "base/memory.h"
#include "sample/native_frames.h"
#include "session/export_labels.h"

/* A timeline gets a sixteenth of the memory; its vector and a sorted copy may take four times that. */
#define TIMELINE_SHARE 16

struct aggregate_sink {
    struct sink sink;
    const struct options *options;
    struct symbolizer *symbolizer;
    const struct output *output; /* NULL if each report gets its own */
    struct aggregate *aggregate;
    struct aggregate *exported; /* for a store, beside a report that has other labels; or NULL */
    struct export_labels export_labels;
    struct utsname host;
    uint64_t boot_time; /* since 1970; read once a report, in case the clock is set */
};

static void begin(struct sink *sink, uint64_t time __attribute__((unused)), const char *header, FILE *stream)
{
    if (((struct aggregate_sink *)sink)->options->format->takes_header)
        fputs(header, stream);
}

static struct time_span span_of(const struct aggregate_sink *own, const struct sample *sample)
{
    const struct weight *weight = &sample->weight;

    if (!sample->labels.header)
        return sample->span;

    const uint64_t end = own->boot_time + (weight->until ?: sample->labels.header->time);
    return (struct time_span){weight->until ? end - weight->value : end, end};
}

/* To the row with no labels and no frames, which is there from the start. */
static struct error *export_bare(const struct aggregate_sink *own, const struct weight *weight)
{
    enum aggregate_outcome outcome;

    return aggregate_add(own->exported, &(struct event_labels){0}, &(struct stack){0}, weight, &outcome);
}

/* What the report has must add up in the store too, even if that table is full. */
static struct error *export_too(const struct aggregate_sink *own, const struct sample *sample)
{
    enum aggregate_outcome outcome;

    TRY(aggregate_add(own->exported, &(struct event_labels){.set = &own->export_labels.set},
                      sample->stack ?: &(struct stack){0}, &sample->weight, &outcome));
    return outcome == AGGREGATE_FULL || outcome == AGGREGATE_NO_ROOM ? export_bare(own, &sample->weight)
                                                                     : NULL;
}

static struct error *add(struct sink *sink, struct sample *sample, struct receipt *receipt)
{
    struct aggregate_sink *own = (void *)sink;
    struct event_labels for_store = {.set = &own->export_labels.set};
    const struct time_span span = span_of(own, sample);
    const bool had_room = !aggregate_off_timeline(own->aggregate);
    enum aggregate_outcome outcome;

    if (sink->services)
        TRY(export_labels_pick(&own->export_labels, own->options, sink->services, &sample->labels));
    TRY(aggregate_add(own->aggregate, options_only_export(own->options) ? &for_store : &sample->labels,
                      sample->stack ?: &(struct stack){0}, &sample->weight, &outcome));
    receipt->loss = outcome == AGGREGATE_FULL      ? LOSS_TABLE_FULL
                    : outcome == AGGREGATE_NO_ROOM ? LOSS_NO_MEMORY
                                                   : NOT_LOST;
    if (own->exported && !receipt->loss)
        TRY(export_too(own, sample));
    receipt->was_folded = outcome == AGGREGATE_FOLDED;
    if (own->options->timeline && !receipt->loss && span.until)
        TRY(aggregate_add_time(own->aggregate, span, &sample->weight));
    receipt->filled_timeline = had_room && aggregate_off_timeline(own->aggregate);
    return NULL;
}

static struct error *settle(struct sink *sink, struct accounts *accounts)
{
    const struct aggregate_sink *own = (const void *)sink;
    const struct aggregate_needs needs = aggregate_needs(own->aggregate);

    accounts->needs.rows = MAX(accounts->needs.rows, needs.rows);
    accounts->needs.memory = MAX(accounts->needs.memory, needs.memory);
    if (own->options->drops_native_frames)
        TRY(aggregate_rewrite(own->aggregate, drop_native_frames));
    if (own->options->drops_native_frames && own->exported)
        TRY(aggregate_rewrite(own->exported, drop_native_frames));
    for (size_t i = 0; i < aggregate_row_count(own->aggregate); i++) {
        const struct aggregate_row row = aggregate_row(own->aggregate, i);

        TRY(accounts_add(accounts, own->symbolizer, &row.stack, &row.weight));
    }
    return NULL;
}

struct aggregate *aggregate_sink_aggregate(const struct sink *sink)
{
    return ((const struct aggregate_sink *)sink)->aggregate;
}

struct report aggregate_sink_report(const struct sink *sink, const struct accounts *accounts,
                                    struct time_span covers)
{
    const struct aggregate_sink *own = (const void *)sink;
    const struct options *options = own->options;
    struct report report = {
        .aggregate = own->aggregate,
        .exported = own->exported,
        .symbolizer = own->symbolizer,
        .titles = sink->titles,
        .accounts = accounts,
        .tool = options->tool,
        .invocation = options->invocation,
        .host = options->is_rereading ? NULL : &own->host,
        .style = options->style,
        .start = covers.from,
        .end = covers.until,
        .is_one_of_many = options->interval && !options->rotates,
        .terminal = own->output ? output_terminal_size(own->output) : (struct terminal_size){0},
    };

    if (options->has_label_keys)
        report.style.root = ROOT_LABELS;
    return report;
}

static struct error *write_report(struct sink *sink, const struct accounts *accounts, struct time_span covers,
                                  FILE *stream)
{
    const struct options *options = ((const struct aggregate_sink *)sink)->options;
    struct report report = aggregate_sink_report(sink, accounts, covers);
    char time_of_day[16];
    struct tm local;

    if (options->timestamps && localtime_r(&(time_t){(time_t)(report.end / SECOND)}, &local) &&
        strftime(time_of_day, sizeof(time_of_day), "%T", &local))
        report.heading = time_of_day;
    if (report.heading && options->interval % SECOND)
        sprintf(strchr(time_of_day, '\0'), ".%03u", (unsigned int)(report.end % SECOND / MILLISECOND));
    return options->format->write(&report, stream);
}

static struct error *reset(struct sink *sink)
{
    struct aggregate_sink *own = (void *)sink;
    const struct options *options = own->options;
    const struct aggregate_options aggregate = {
        .keys = options_aggregate_keys(options),
        .by_address = options->style.frames.address != ADDRESS_NONE,
        .max_rows = options->max_rows,
        .has_budget = !options->is_rereading,
        .keeps_all_values = options->is_rereading,
        .max_ticks =
            options->timeline ? memory_limit().size / TIMELINE_SHARE / sizeof(struct aggregate_tick) : 0,
    };

    uname(&own->host);
    own->boot_time = clock_to_unix(0);
    aggregate_free(TAKE(own->aggregate));
    aggregate_free(TAKE(own->exported));
    if (options_export(options) && !options_only_export(options)) {
        TRY(aggregate_new(&(struct aggregate_options){.max_rows = options->max_rows, .has_budget = true},
                          own->symbolizer, &own->exported));
        TRY(export_bare(own, &(struct weight){0}));
    }
    return aggregate_new(&aggregate, own->symbolizer, &own->aggregate);
}

static void free_sink(struct sink *sink)
{
    struct aggregate_sink *own = (void *)sink;

    aggregate_free(own->aggregate);
    aggregate_free(own->exported);
    export_labels_deinit(&own->export_labels);
    free(sink);
}

struct error *aggregate_sink_open(const struct options *options, struct symbolizer *symbolizer,
                                  struct output *output, struct sink **result)
{
    struct aggregate_sink *own = malloc(sizeof(*own));

    TRY_ALLOC(own);
    *own = (struct aggregate_sink){.sink = {begin, add, settle, write_report, reset, free_sink, NULL, NULL},
                                   .options = options,
                                   .symbolizer = symbolizer,
                                   .output = options->rotates ? NULL : output};
    return reset(*result = &own->sink);
}
