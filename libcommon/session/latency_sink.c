#include "session/latency_sink.h"

#include <inttypes.h>

#include "base/json_text.h"
#include "sample/histogram.h"

enum {
    MAX_SECTIONS = 4096, /* of 8 KiB each */
};

const struct latency_unit in_nanoseconds = {"nsecs", {1, 1}, 0}, in_microseconds = {"usecs", {128, 125}, 10},
                          in_milliseconds = {"msecs", {16384, 15625}, 20};

struct latency_sink {
    struct sink sink;
    const struct options *options;
    struct latency_source source;
    struct interner titles; /* of the sections, as they are written; their ids index `histograms` */
    VECTOR(struct histogram *) histograms;
    struct label_list labels;
    struct text title;
};

static bool is_json(const struct latency_sink *own)
{
    return own->options->format == &json_format;
}

static void begin(struct sink *sink, uint64_t time __attribute__((unused)), const char *header, FILE *stream)
{
    if (!is_json((struct latency_sink *)sink))
        fputs(header, stream);
}

static void write_json_title(struct latency_sink *own, const char *function)
{
    text_append(&own->title, "{\"type\":\"histogram\"");
    if (function) {
        json_key(&own->title, "func");
        json_string(&own->title, function);
    }
    text_append(&own->title, ",\"labels\":{");
    VECTOR_FOR_EACH (label, &own->labels) {
        json_key(&own->title, label->key);
        json_string(&own->title, label->value);
    }
    text_append(&own->title, "}");
}

static void write_text_title(struct latency_sink *own, const char *function)
{
    if (function) {
        text_append(&own->title, "Function = ");
        text_append_escaped(&own->title, function);
        text_append(&own->title, "\n");
    }
    VECTOR_FOR_EACH (label, &own->labels) {
        text_append_escaped(&own->title, label->key);
        text_append(&own->title, " = ");
        text_append_escaped(&own->title, label->value ?: "(none)");
        text_append(&own->title, "\n");
    }
}

/* Finds the histogram of the function and the labels in hand; NULL if it is one too many. */
static struct error *find_histogram(struct latency_sink *own, const char *function, struct histogram **result)
{
    uint32_t id;

    *result = NULL;
    text_clear(&own->title);
    (is_json(own) ? write_json_title : write_text_title)(own, own->source.by_function ? function : NULL);
    TRY_ALLOC(!own->title.failed);
    if (!interner_find(&own->titles, text_string(&own->title), own->title.chars.count, &id)) {
        if (own->labels.count && own->histograms.count == MAX_SECTIONS)
            return NULL;

        AUTO_FREE struct histogram *histogram = calloc(1, sizeof(*histogram));
        TRY_ALLOC(histogram && VECTOR_PUSH(&own->histograms, histogram));
        histogram = NULL;
        if (!interner_add(&own->titles, text_string(&own->title), own->title.chars.count, &id)) {
            free(own->histograms.items[--own->histograms.count]);
            return error_no_memory();
        }
    }
    *result = own->histograms.items[id];
    return NULL;
}

static struct error *add(struct sink *sink, struct sample *sample, struct receipt *receipt)
{
    struct latency_sink *own = (void *)sink;
    const struct call_section *call = &own->source.timing->call;
    struct histogram *histogram;

    TRY_ALLOC(event_labels_list(&sample->labels, &own->options->label_keys, &own->labels));
    TRY(find_histogram(own, sample->function, &histogram));
    if (histogram)
        histogram_add(histogram, latency_scaled(call->end - call->start, &own->source.unit->scale));
    else
        receipt->loss = LOSS_TABLE_FULL;
    return NULL;
}

static uint64_t take_word(__u64 *word)
{
    return __atomic_exchange_n(word, 0, __ATOMIC_RELAXED);
}

static struct error *take_from_kernel(struct latency_sink *own, struct histogram *from, const char *function)
{
    struct histogram taken, *sum;

    if (!histogram_count(from))
        return NULL;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        taken.counts[i] = take_word(&from->counts[i]);
    taken.total = take_word(&from->total);
    taken.max = take_word(&from->max);
    TRY(find_histogram(own, function, &sum));
    if (sum)
        histogram_merge(sum, &taken, 0);
    return NULL;
}

static struct error *settle(struct sink *sink, struct accounts *accounts)
{
    struct latency_sink *own = (void *)sink;
    const struct plan *plan = &own->source.timing->probing.plan;

    for (size_t i = 0; i < (own->source.by_function ? plan->timed.count : 1); i++)
        TRY(take_from_kernel(own, &own->source.in_kernel[i], plan->timed.items[i]));
    VECTOR_FOR_EACH (histogram, &own->histograms) {
        accounts->events += histogram_count(*histogram);
        accounts->reported += histogram_count(*histogram);
    }
    return NULL;
}

/* With three digits at least, so that rounding adds little to the histogram's own error. */
static void append_time(const char *name, uint64_t scaled, const struct latency_unit *unit, struct text *text)
{
    const double value = (double)scaled / (double)(UINT64_C(1) << unit->bits);
    int decimals = 0;

    for (uint64_t shown = scaled; shown && unit->bits && shown >> unit->bits < 100; shown *= 10)
        decimals++;
    text_printf(text, "%s = %.*f", name, decimals, value);
}

static void append_text(const struct histogram *histogram, const struct latency_unit *unit, struct text *text)
{
    const uint64_t count = histogram_count(histogram);
    struct histogram whole = {0};

    histogram_merge(&whole, histogram, unit->bits);
    histogram_append_rows(&whole, unit->name, text);
    text_printf(text, "\navg = %" PRIu64 " %s, total: %" PRIu64 " %s, count: %" PRIu64 "\n",
                (uint64_t)whole.total / MAX(count, 1), unit->name, (uint64_t)whole.total, unit->name, count);
    append_time("p50", histogram_percentile(histogram, 50), unit, text);
    append_time(", p90", histogram_percentile(histogram, 90), unit, text);
    append_time(", p99", histogram_percentile(histogram, 99), unit, text);
    append_time(", max", histogram->max, unit, text);
    text_printf(text, " %s\n\n", unit->name);
}

struct section {
    const char *title;
    const struct histogram *histogram;
};

static int by_total(const void *left, const void *right)
{
    const struct section *a = left, *b = right;

    return COMPARE(a->histogram->total, b->histogram->total) ?: strcmp(a->title, b->title);
}

static struct error *write_report(struct sink *sink, const struct accounts *accounts __attribute__((unused)),
                                  struct time_span covers, FILE *stream)
{
    const struct latency_sink *own = (const void *)sink;
    AUTO_VECTOR VECTOR(struct section) sections = {0};
    SCOPED(text) struct text text = {0};
    char time_of_day[16];
    struct tm local;

    for (size_t i = 0; i < own->histograms.count; i++)
        TRY_ALLOC(VECTOR_PUSH(
            &sections, (struct section){own->titles.entries.items[i].bytes, own->histograms.items[i]}));
    VECTOR_SORT(&sections, by_total);
    text_append(&text, is_json(own) ? "" : "\n");
    if (!is_json(own) && own->options->timestamps &&
        localtime_r(&(time_t){(time_t)(covers.until / SECOND)}, &local) &&
        strftime(time_of_day, sizeof(time_of_day), "%T\n", &local))
        text_append(&text, time_of_day);
    VECTOR_FOR_EACH (section, &sections) {
        text_append(&text, section->title);
        if (!is_json(own)) {
            append_text(section->histogram, own->source.unit, &text);
            continue;
        }
        json_time(&text, "start", covers.from);
        json_time(&text, "end", covers.until);
        text_append(&text, ",\"unit\":\"ns\"");
        histogram_append_json(section->histogram, &text);
        text_append(&text, "}\n");
    }
    TRY_ALLOC(!text.failed);
    fputs(text_string(&text), stream);
    return NULL;
}

static struct error *reset(struct sink *sink)
{
    struct latency_sink *own = (void *)sink;

    while (own->histograms.count)
        free(own->histograms.items[--own->histograms.count]);
    interner_deinit(&own->titles);
    own->titles = (struct interner){0};
    return NULL;
}

static void free_sink(struct sink *sink)
{
    AUTO_FREE struct latency_sink *own = (void *)sink;

    error_free(reset(sink));
    free((void *)own->histograms.items);
    free(own->labels.items);
    text_deinit(&own->title);
}

void latency_sink_set_source(struct sink *sink, struct latency_source source)
{
    ((struct latency_sink *)sink)->source = source;
}

struct error *latency_sink_open(const struct options *options,
                                struct symbolizer *symbolizer __attribute__((unused)),
                                struct output *output __attribute__((unused)), struct sink **result)
{
    struct latency_sink *own = malloc(sizeof(*own));

    TRY_ALLOC(own);
    *own = (struct latency_sink){.sink = {begin, add, settle, write_report, reset, free_sink, NULL, NULL},
                                 .options = options};
    *result = &own->sink;
    return NULL;
}
