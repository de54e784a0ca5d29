#include "cli/counting.h"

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

    const struct tally_options tally = {
        .keys = &counting->keys,
        .by_address = options->style.addresses,
        .max_rows = options->max_rows,
    };
    return tally_new(&tally, session->symbolizer, &counting->tally);
}

void counting_deinit(struct counting *counting)
{
    tally_free(counting->tally);
}

struct error *counting_report(struct counting *counting)
{
    struct session *session = counting->session;
    const struct options *options = session->options;
    struct report report = {counting->tally, session->symbolizer, &counting->keys, options->style};

    for (size_t i = 0; i < tally_row_count(counting->tally); i++) {
        const struct tally_row row = tally_row(counting->tally, i);

        TRY(summary_add(&session->summary, session->symbolizer, &row));
    }
    report.style.default_root = !options->has_label_keys;
    TRY(options->writer->write(&report, output_stream(session->output)));
    return session_finish(session);
}
