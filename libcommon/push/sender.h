/*
 * Pushes reports from a thread of its own, so that no server can hold up the capture. Requests go one at a
 * time, the oldest first, from a bounded queue that drops its oldest.
 */
#pragma once

#include "push/endpoint.h"

enum drop_cause {
    DROP_QUEUE_FULL,
    DROP_REFUSED,  /* with a status that is not to be retried */
    DROP_REJECTED, /* by a partial success, which counts profiles; so this is their share of the request */
    DROP_NOT_ENCODED,
    DROP_AT_EXIT,
    DROP_CAUSE_COUNT,
};

extern const char *const drop_cause_names[DROP_CAUSE_COUNT];

struct push_accounts {
    /* In the unit of the reports' values. At all times, recorded = sent + queued + all that is dropped. */
    uint64_t recorded;
    uint64_t sent;
    uint64_t queued;
    uint64_t dropped[DROP_CAUSE_COUNT];
    /* Of those, what once went out whole and got no answer. The server may have kept that copy too. */
    uint64_t unanswered;

    uint64_t requests; /* with each retry */
    uint64_t failed_requests;
    uint64_t sent_bytes; /* in the bodies of all requests */
    uint64_t queued_bytes;
};

struct sender;

/* The queue holds `queue_size` bytes at most. `options` must outlive the sender. */
struct error *sender_open(const struct push_options *options, uint64_t queue_size, struct sender **result);
void sender_free(struct sender *sender);
DEFINE_AUTO(sender)

/* Encodes the report and queues it. If that fails, the report counts as dropped. */
void sender_add(struct sender *sender, const struct report *report);

/* Gives the queue a few seconds to drain, and drops the rest. */
void sender_finish(struct sender *sender);

struct push_accounts sender_accounts(struct sender *sender);

/* Appends the lines that have come up since the last call. */
void sender_take_warnings(struct sender *sender, struct text *warnings);
