#include "session/pushing.h"

#include <inttypes.h>

#include "base/memory.h"
#include "push/sender.h"

enum {
    MAX_QUEUE_SIZE = 16 << 20,
    QUEUE_SHARE = 16, /* of the limit on memory */
};

static struct error *poll_sender(void *context, struct text *warnings)
{
    sender_take_warnings(((struct session *)context)->sender, warnings);
    return NULL;
}

static struct error *take(void *context, const struct report *report, struct text *warnings)
{
    sender_add(((struct session *)context)->sender, report);
    return poll_sender(context, warnings);
}

static void describe(const struct push_accounts *accounts, const struct sample_type *type, struct text *line)
{
    const char *separator = " (";

    text_printf(line, "pushed %" PRIu64 " %s", shown_value(type, accounts->sent),
                sample_type_is_weighted(type) ? shown_unit(type) : type->events);
    if (accounts->sent < accounts->recorded) {
        text_printf(line, ", dropped %" PRIu64, shown_value(type, accounts->recorded - accounts->sent));
        for (enum drop_cause cause = 0; cause < DROP_CAUSE_COUNT; cause++) {
            if (!accounts->dropped[cause])
                continue;
            text_printf(line, "%s%s: %s%" PRIu64, separator, drop_cause_names[cause],
                        cause == DROP_REJECTED ? "about " : "", shown_value(type, accounts->dropped[cause]));
            separator = ", ";
        }
        text_append(line, ")");
    }
    if (accounts->unanswered)
        text_printf(line, "; the server may have kept %" PRIu64 " more, which it left unanswered",
                    shown_value(type, accounts->unanswered));
}

static struct error *finish(void *context, struct text *warnings, struct text *remark)
{
    struct session *session = context;
    const struct sample_type *type = &session->pipeline.accounts.type;

    sender_finish(session->sender);
    sender_take_warnings(session->sender, warnings);

    const struct push_accounts accounts = sender_accounts(session->sender);
    text_append(remark, "; ");
    describe(&accounts, type, remark);
    /* With -q there is no closing line. */
    if (session->options->quiet && accounts.sent < accounts.recorded) {
        describe(&accounts, type, warnings);
        text_append(warnings, "\n");
    }
    session->has_failed |= accounts.recorded && !accounts.sent;
    return NULL;
}

static void measure(void *context, struct metrics *metrics)
{
    const struct push_accounts now = sender_accounts(((struct session *)context)->sender);

    metrics_add_amount(metrics, "push_recorded_total", "What the reports held: sent + queued + dropped.",
                       now.recorded);
    metrics_add_amount(metrics, "push_sent_total", "What the server has accepted.", now.sent);
    metrics_add_amount(metrics, "push_queued", "What waits to be sent.", now.queued);
    metrics_add_by_cause(metrics, "push_dropped_total", "What will not be sent.", drop_cause_names,
                         now.dropped, DROP_CAUSE_COUNT);
    metrics_add_amount(metrics, "push_unanswered_total", "What once went out and got no answer.",
                       now.unanswered);
    metrics_add(metrics, "push_requests_total", "Requests, with each retry.", (double)now.requests);
    metrics_add(metrics, "push_failed_requests_total", "Those that were not accepted.",
                (double)now.failed_requests);
    metrics_add(metrics, "push_sent_bytes_total", "The bodies of all requests.", (double)now.sent_bytes);
    metrics_add(metrics, "push_queued_bytes", "The bodies that wait to be sent.", (double)now.queued_bytes);
}

static void free_sender(void *context)
{
    sender_free(TAKE(((struct session *)context)->sender));
}

struct error *pushing_start(struct session *session)
{
    TRY(sender_open(&session->options->push, MIN(memory_limit().size / QUEUE_SHARE, (uint64_t)MAX_QUEUE_SIZE),
                    &session->sender));
    return session_add_consumer(session, (struct report_consumer){.context = session,
                                                                  .poll = poll_sender,
                                                                  .take = take,
                                                                  .finish = finish,
                                                                  .measure = measure,
                                                                  .free = free_sender});
}
