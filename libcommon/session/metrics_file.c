#include "session/metrics_file.h"

#include "base/clock.h"
#include "base/destination.h"

#define LONGEST_INTERVAL (5 * SECOND)

static struct error *write_metrics(struct session *session)
{
    const struct options *options = session->options;
    const double rate = governor_rate(&session->governor);
    SCOPED(metrics)
    struct metrics metrics =
        metrics_for(options->tool, options->metrics_path, &session->pipeline.accounts.type);

    session->measured_at = clock_now();
    TRY(capture_read_counters(session->capture));
    metrics_add_accounts(&metrics, &session->pipeline, session->takes_census);
    VECTOR_FOR_EACH (consumer, &session->consumers)
        if (consumer->measure)
            consumer->measure(consumer->context, &metrics);
    metrics_add_usage(&metrics);
    if (rate > 0)
        metrics_add(&metrics, "sampling_rate_hertz", "The samples a second that a busy CPU gives now.", rate);
    return metrics_write(&metrics, options->metrics_path);
}

static struct error *check_is_not_report(const struct options *options)
{
    SCOPED(destination) struct destination metrics = {.directory = -1, .file = -1};
    SCOPED(destination) struct destination report = {.directory = -1, .file = -1};
    struct stat one, other;

    if (output_path_is_stdout(options->output_path))
        return NULL;

    /* Whoever writes there tells of a path that leads nowhere. */
    AUTO(error)
    struct error *error =
        destination_find(&metrics, options->metrics_path) ?: destination_find(&report, options->output_path);
    if (error || strcmp(metrics.name, report.name) != 0 || fstat(metrics.directory, &one) ||
        fstat(report.directory, &other) || one.st_dev != other.st_dev || one.st_ino != other.st_ino)
        return NULL;
    return error_new("the metrics would replace the report in %s", options->output_path);
}

struct error *metrics_file_start(struct session *session)
{
    const struct options *options = session->options;
    struct error *error =
        options->metrics_path ? check_is_not_report(options) ?: write_metrics(session) : NULL;

    return error ? error_advise(error, "choose another --metrics") : NULL;
}

void metrics_file_update(struct session *session)
{
    AUTO(error) struct error *error = session->options->metrics_path ? write_metrics(session) : NULL;

    if (error && !session->has_stale_metrics) {
        text_append(&session->warnings, "the metrics are out of date: ");
        text_append_escaped(&session->warnings, error->message);
        text_append(&session->warnings, "\n");
    }
    session->has_stale_metrics = error;
}

void metrics_file_poll(struct session *session, uint64_t now)
{
    if (now > session->measured_at + MIN(session->options->interval ?: UINT64_MAX, LONGEST_INTERVAL))
        metrics_file_update(session);
}
