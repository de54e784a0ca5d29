#include "cli/counting.h"

#include "base/clock.h"

static struct error *count_record(void *context, struct bytes bytes)
{
    struct counting *counting = context;
    struct session *session = counting->session;
    struct reader reader = reader_at(bytes, 0);
    const struct stack_record *record = (const void *)reader_take(&reader, sizeof(*record)).data;
    const struct stack *stack;
    bool added;

    if (!record)
        return error_new("BPF sent a record of only %zu bytes", bytes.size);

    struct event_labels labels = {.header = &record->header};
    if (!event_labels_match(&labels, &session->options->conditions)) {
        session->summary.filtered++;
        return NULL;
    }
    TRY(capture_decode(session->capture, record, reader_take(&reader, reader_left(&reader)), &stack));
    TRY(tally_add(counting->tally, &labels, stack, 1, &added));
    session->summary.lost[LOSS_TABLE_FULL] += !added;
    return NULL;
}

static struct error *start_tally(struct counting *counting)
{
    const struct options *options = counting->session->options;
    const struct tally_options tally = {
        .keys = &counting->keys,
        .by_address = options->style.frames.address != ADDRESS_NONE,
        .max_rows = options->max_rows,
    };

    tally_free(TAKE(counting->tally));
    return tally_new(&tally, counting->session->symbolizer, &counting->tally);
}

struct error *counting_load(struct counting *counting, struct session *session,
                            struct capture_request request)
{
    static const char *const default_root[] = {"thread_name", "pid"};
    const struct options *options = session->options;

    *counting = (struct counting){.session = session, .keys = options->label_keys};
    if (!options->has_label_keys)
        counting->keys =
            (struct key_list){.items = (const char **)default_root, .count = ARRAY_SIZE(default_root)};

    request.handler = count_record;
    request.context = counting;
    TRY(session_load(session, request));
    return start_tally(counting);
}

void counting_deinit(struct counting *counting)
{
    tally_free(counting->tally);
}

static struct error *write_report(struct counting *counting)
{
    struct session *session = counting->session;
    const struct options *options = session->options;
    struct report report = {counting->tally, session->symbolizer, &counting->keys, options->style, NULL};
    char time_of_day[16];
    struct tm local;

    for (size_t i = 0; i < tally_row_count(counting->tally); i++) {
        const struct tally_row row = tally_row(counting->tally, i);

        TRY(summary_add(&session->summary, session->symbolizer, &row.stack, row.value));
    }
    if (options->has_label_keys)
        report.style.root = ROOT_LABELS;
    if (options->timestamps && localtime_r(&(time_t){time(NULL)}, &local) &&
        strftime(time_of_day, sizeof(time_of_day), "%T", &local))
        report.heading = time_of_day;
    return options->writer->write(&report, output_stream(session->output));
}

struct error *counting_run(struct counting *counting, const char *header)
{
    struct session *session = counting->session;
    const uint64_t interval = session->options->interval * SECOND;

    TRY(session_start(session, session->options->writer->takes_header ? header : NULL));
    for (;;) {
        const uint64_t elapsed = clock_now() - session->began;

        TRY(session_collect(session,
                            interval ? session->began + (elapsed / interval + 1) * interval : UINT64_MAX));
        if (session->is_over)
            return session_stop(session);
        TRY(write_report(counting));
        TRY(output_flush(session->output));
        TRY(start_tally(counting));
    }
}

struct error *counting_finish(struct counting *counting, const char *trailer)
{
    struct session *session = counting->session;

    TRY(write_report(counting));
    if (session->options->writer->takes_header)
        fputs(trailer, output_stream(session->output));
    return session_finish(session);
}
