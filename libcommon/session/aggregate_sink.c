#include "session/sinks.h"

struct aggregate_sink {
    struct sink sink;
    const struct options *options;
    struct symbolizer *symbolizer;
    struct aggregate *aggregate;
};

static void begin(struct sink *sink, uint64_t time __attribute__((unused)), const char *header, FILE *stream)
{
    if (((struct aggregate_sink *)sink)->options->format->takes_header)
        fputs(header, stream);
}

static struct error *add(struct sink *sink, struct sample *sample, struct receipt *receipt)
{
    enum aggregate_outcome outcome;

    TRY(aggregate_add(((struct aggregate_sink *)sink)->aggregate, &sample->labels,
                      sample->stack ?: &(struct stack){0}, &sample->weight, &outcome));
    receipt->loss = outcome == AGGREGATE_FULL      ? LOSS_TABLE_FULL
                    : outcome == AGGREGATE_NO_ROOM ? LOSS_NO_MEMORY
                                                   : NOT_LOST;
    receipt->was_folded = outcome == AGGREGATE_FOLDED;
    return NULL;
}

static struct error *settle(struct sink *sink, struct accounts *accounts)
{
    const struct aggregate_sink *own = (const void *)sink;
    const struct aggregate_needs needs = aggregate_needs(own->aggregate);

    accounts->needs.rows = MAX(accounts->needs.rows, needs.rows);
    accounts->needs.memory = MAX(accounts->needs.memory, needs.memory);
    for (size_t i = 0; i < aggregate_row_count(own->aggregate); i++) {
        const struct aggregate_row row = aggregate_row(own->aggregate, i);

        TRY(accounts_add(accounts, own->symbolizer, &row.stack, &row.weight));
    }
    return NULL;
}

static struct error *write_report(struct sink *sink, const struct accounts *accounts, struct time_span covers,
                                  FILE *stream)
{
    const struct aggregate_sink *own = (const void *)sink;
    const struct options *options = own->options;
    struct report report = {
        .aggregate = own->aggregate,
        .symbolizer = own->symbolizer,
        .accounts = accounts,
        .tool = options->tool,
        .style = options->style,
        .start = covers.from,
        .end = covers.until,
    };
    char time_of_day[16];
    struct tm local;

    if (options->has_label_keys)
        report.style.root = ROOT_LABELS;
    if (options->timestamps && localtime_r(&(time_t){(time_t)(report.end / SECOND)}, &local) &&
        strftime(time_of_day, sizeof(time_of_day), "%T", &local))
        report.heading = time_of_day;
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
        .has_budget = options->max_rows != SIZE_MAX,
        .keeps_all_values = options->max_rows == SIZE_MAX,
    };

    aggregate_free(TAKE(own->aggregate));
    return aggregate_new(&aggregate, own->symbolizer, &own->aggregate);
}

static void free_sink(struct sink *sink)
{
    aggregate_free(((struct aggregate_sink *)sink)->aggregate);
    free(sink);
}

struct error *aggregate_sink_open(const struct options *options, struct symbolizer *symbolizer,
                                  struct output *output __attribute__((unused)), struct sink **result)
{
    struct aggregate_sink *own = malloc(sizeof(*own));

    TRY_ALLOC(own);
    *own = (struct aggregate_sink){.sink = {begin, add, settle, write_report, reset, free_sink},
                                   .options = options,
                                   .symbolizer = symbolizer};
    return reset(*result = &own->sink);
}
