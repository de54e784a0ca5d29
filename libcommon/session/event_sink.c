#include "session/sinks.h"

#include <inttypes.h>

#include "base/memory.h"
#include "formats/paragraphs.h"
#include "sample/native_frames.h"

struct event_sink {
    struct sink sink;
    const struct options *options;
    struct symbolizer *symbolizer;
    struct output *output;
    struct event_style style;
    struct event_printer printer; /* all zeros for the format's own */
    uint64_t began;
    uint64_t latest;
    struct frame_text_cache frame_texts;

    struct label_list labels; /* these four are of the event in hand */
    struct frame_numbers numbers;
    struct numbered_stack stack;
    struct text text;

    struct paragraphs counts;    /* of equal events, if those are counted */
    struct memory_budget budget; /* of that */
};

static void begin(struct sink *sink, uint64_t time, const char *header, FILE *stream)
{
    struct event_sink *own = (void *)sink;

    own->began = own->latest = time;
    own->style.unix_start = clock_to_unix(time);
    if (own->options->format->takes_header)
        fputs(header, stream);
}

static struct error *count(struct event_sink *own, struct receipt *receipt)
{
    if (paragraphs_add_to_known(&own->counts, &own->text, 1))
        return NULL;
    if (own->budget.is_spent || own->counts.list.count >= own->options->max_rows) {
        *receipt = (struct receipt){.loss = own->budget.is_spent ? LOSS_NO_MEMORY : LOSS_TABLE_FULL};
        return NULL;
    }
    TRY(paragraphs_add(&own->counts, &own->text, 1));
    memory_budget_add(&own->budget, own->text.chars.count / 2);
    return NULL;
}

static struct error *add(struct sink *sink, struct sample *sample, struct receipt *receipt)
{
    struct event_sink *own = (void *)sink;
    const struct options *options = own->options;

    if (!options->counts_equal_events && output_is_backed_up(own->output)) {
        receipt->loss = LOSS_SLOW_READER;
        return NULL;
    }
    /* A thread that was overtaken on its way to the buffer was still in its probe at the later time. */
    own->latest = MAX(own->latest, sample->labels.header->time);
    TRY(number_stack(own->symbolizer, sample->stack ?: &(struct stack){0}, own->style.addresses,
                     &own->numbers, &own->stack));
    if (options->drops_native_frames)
        TRY(drop_native_frames(own->symbolizer, &own->stack, &own->numbers));
    TRY_ALLOC(event_labels_list(&sample->labels, options->shows_all_labels ? NULL : &options->label_keys,
                                &own->labels));

    const struct event event = {
        .sample = sample,
        .time = own->latest - own->began,
        .labels = &own->labels,
        .stack = sample->stack ? &own->stack : NULL,
        .symbolizer = own->symbolizer,
        .frame_texts = &own->frame_texts,
    };
    text_clear(&own->text);
    TRY(own->printer.append_event
            ? own->printer.append_event(own->printer.context, &event, &own->style, &own->text)
            : options->format->append_event(&event, &own->style, &own->text));
    TRY_ALLOC(!own->text.failed);
    receipt->printed = &own->stack;
    if (options->counts_equal_events)
        return count(own, receipt);
    fputs(text_string(&own->text), output_stream(own->output));
    return NULL;
}

static struct error *settle(struct sink *sink, struct accounts *accounts)
{
    const struct event_sink *own = (const void *)sink;

    if (own->budget.is_spent) /* each event that was lost may have been unlike any other */
        accounts->needs.memory = memory_budget_need(&own->budget, 1 + (double)accounts->lost[LOSS_NO_MEMORY] /
                                                                          (double)own->counts.list.count);
    return NULL;
}

static int largest_first(const void *left, const void *right)
{
    const struct paragraph *a = left, *b = right;

    return COMPARE(b->value, a->value) ?: paragraph_compare(a, b);
}

static struct error *write_end(struct sink *sink, const struct accounts *accounts, struct time_span covers,
                               FILE *stream)
{
    struct event_sink *own = (void *)sink;

    (void)covers;
    if (own->printer.append_summary) {
        text_clear(&own->text);
        TRY(own->printer.append_summary(own->printer.context, accounts, &own->text));
        TRY_ALLOC(!own->text.failed);
        fputs(text_string(&own->text), stream);
    }
    VECTOR_SORT(&own->counts.list, largest_first);
    VECTOR_FOR_EACH (paragraph, &own->counts.list) {
        paragraph_write(paragraph, stream);
        fprintf(stream, "-->COUNT %" PRIu64 "\n\n", paragraph->value);
    }
    return NULL;
}

static void free_sink(struct sink *sink)
{
    AUTO_FREE struct event_sink *own = (void *)sink;

    free(own->labels.items);
    free(own->numbers.items);
    text_deinit(&own->text);
    frame_text_cache_deinit(&own->frame_texts);
    paragraphs_deinit(&own->counts);
}

void event_sink_set_printer(struct sink *sink, struct event_printer printer)
{
    ((struct event_sink *)sink)->printer = printer;
}

struct error *event_sink_open(const struct options *options, struct symbolizer *symbolizer,
                              struct output *output, struct sink **result)
{
    if (!options->format->append_event)
        return error_usage("%s cannot show events one by one; use text or json", options->format->name);

    struct event_sink *own = malloc(sizeof(*own));
    TRY_ALLOC(own);
    *own = (struct event_sink){.sink = {begin, add, settle, write_end, NULL, free_sink, NULL, NULL},
                               .options = options,
                               .symbolizer = symbolizer,
                               .output = output,
                               .style = options->event_style};
    *result = &own->sink;
    return NULL;
}
