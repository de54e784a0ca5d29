#include "session/sinks.h"

#include "base/clock.h"

struct error *counting_load(struct counting *counting, struct session *session,
                            struct capture_request request)
{
    *counting = (struct counting){0};
    return gathering_load(&counting->gathering, session, request);
}

void counting_deinit(struct counting *counting)
{
    gathering_deinit(&counting->gathering);
}

static struct error *write_report(struct counting *counting)
{
    struct session *session = counting->gathering.session;
    const struct options *options = session->options;
    struct report report = {
        .aggregate = counting->gathering.aggregate,
        .symbolizer = session->symbolizer,
        .tool = options->tool,
        .period = options->sampling.frequency && !options->sampling.period
                      ? SECOND / options->sampling.frequency
                      : 0,
        .style = options->style,
        .start = counting->reported_until ?: clock_to_unix(counting->start),
    };
    char time_of_day[16];
    struct tm local;

    TRY(capture_name_late(session->capture));
    TRY(accounts_add_aggregate(&session->accounts, session->symbolizer, report.aggregate));
    session_settle(session);

    const struct accounts part = accounts_since(&session->accounts, &counting->reported);
    counting->reported = session->accounts;
    report.accounts = &part;
    const uint64_t end = clock_to_unix(counting->end);
    counting->reported_until = report.end = MAX(report.start, end);
    if (options->has_label_keys)
        report.style.root = ROOT_LABELS;
    if (options->timestamps && localtime_r(&(time_t){(time_t)(report.end / SECOND)}, &local) &&
        strftime(time_of_day, sizeof(time_of_day), "%T", &local))
        report.heading = time_of_day;
    return options->format->write(&report, output_stream(session->output));
}

struct error *counting_run(struct counting *counting, const char *header)
{
    struct session *session = counting->gathering.session;
    const uint64_t interval = session->options->interval * SECOND;

    TRY(session_start(session, session->options->format->takes_header ? header : NULL));
    for (counting->start = counting->start ?: session->began;;) {
        const uint64_t elapsed = clock_now() - session->began;

        TRY(session_collect(session,
                            interval ? session->began + (elapsed / interval + 1) * interval : UINT64_MAX));
        if (!session->is_over && output_is_backed_up(session->output)) {
            if (!counting->has_merged)
                console_warn(&session->console,
                             "the reports are not being read, so the next one will cover several intervals");
            counting->has_merged = true;
            continue;
        }
        counting->end = clock_now();
        if (counting->before_report)
            TRY(counting->before_report(counting->context, session->is_over));
        if (session->is_over)
            return session_stop(session);
        session_hold_reserve(session, false);
        TRY(gathering_collect(&counting->gathering));
        TRY(session_read_counters(session));
        TRY(write_report(counting));
        TRY(session_next_report(session));
        TRY(gathering_restart(&counting->gathering));
        session_hold_reserve(session, true);
        counting->start = counting->end;
    }
}

struct error *counting_finish(struct counting *counting, const char *trailer)
{
    struct session *session = counting->gathering.session;

    TRY(write_report(counting));
    if (session->options->format->takes_header)
        fputs(trailer, output_stream(session->output));
    return session_finish(session);
}
