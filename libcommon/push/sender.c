#include "push/sender.h"

#include <pthread.h>
#include <sys/queue.h>

#include "base/gzip.h"
#include "push/answer.h"

#define FIRST_BACKOFF SECOND
#define MAX_BACKOFF (32 * SECOND)
#define MAX_RETRY_AFTER (3600 * SECOND)
#define EXIT_GRACE (4 * SECOND)
#define WARNING_REST (600 * SECOND)

enum {
    MAX_QUEUED_REPORTS = 64,
};

/* What a warning is about: a cause of drops, or one of these. */
enum {
    TOPIC_RETRYING = DROP_CAUSE_COUNT,
    TOPIC_SERVER_WARNING,
    TOPIC_COUNT,
};

struct entry {
    TAILQ_ENTRY(entry) link;
    uint64_t report; /* its number */
    uint64_t value;
    uint64_t profiles;
    bool was_unanswered;
    struct text body;
};

struct sender {
    struct endpoint endpoint;
    uint64_t queue_size;
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock; /* of all below; never held during a request */
    pthread_cond_t changed;
    TAILQ_HEAD(, entry)
    queue; /* without the entry that is being sent, though the accounts have it as queued */
    uint64_t reports;
    struct push_accounts accounts;

    /* Times are by CLOCK_MONOTONIC. */
    uint64_t backoff; /* 0 unless the last request is to be retried */
    uint64_t retry_at;
    uint64_t allowed_at; /* by Retry-After */
    uint64_t deadline;   /* UINT64_MAX until the run is over */

    struct text warnings;
    struct {
        bool is_said; /* since the last request that went well */
        uint64_t rests_until;
    } topics[TOPIC_COUNT];
};

const char *const drop_cause_names[DROP_CAUSE_COUNT] = {
    [DROP_QUEUE_FULL] = "queue full",   [DROP_REFUSED] = "refused",        [DROP_REJECTED] = "rejected",
    [DROP_NOT_ENCODED] = "not encoded", [DROP_AT_EXIT] = "unsent at exit",
};

static uint64_t now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

/* Once for each spell of trouble, and seldom if those come and go. */
static void warn(struct sender *sender, size_t topic, const char *consequence, const char *reason)
{
    if (sender->topics[topic].is_said || now() < sender->topics[topic].rests_until)
        return;
    sender->topics[topic].is_said = true;
    sender->topics[topic].rests_until = now() + WARNING_REST;
    text_printf(&sender->warnings, "push to %s %s: %s\n", http_client_name(sender->endpoint.client),
                consequence, reason);
}

static void note_recovery(struct sender *sender)
{
    if (sender->topics[TOPIC_RETRYING].is_said || sender->topics[DROP_REFUSED].is_said)
        text_printf(&sender->warnings, "push to %s works again\n", http_client_name(sender->endpoint.client));
    for (size_t i = 0; i < TOPIC_COUNT; i++)
        sender->topics[i].is_said = false;
}

/* Frees an entry that is out of the queue, and moves what is left of its value to `account`. */
static void settle(struct sender *sender, struct entry *entry, uint64_t *account)
{
    *account += entry->value;
    sender->accounts.queued -= entry->value;
    sender->accounts.queued_bytes -= entry->body.chars.count;
    text_deinit(&entry->body);
    free(entry);
}

static struct entry *take_oldest(struct sender *sender)
{
    struct entry *entry = TAILQ_FIRST(&sender->queue);

    TAILQ_REMOVE(&sender->queue, entry, link);
    return entry;
}

static void trim_queue(struct sender *sender)
{
    while (!TAILQ_EMPTY(&sender->queue) &&
           (sender->accounts.queued_bytes > sender->queue_size ||
            sender->reports - TAILQ_FIRST(&sender->queue)->report >= MAX_QUEUED_REPORTS)) {
        settle(sender, take_oldest(sender), &sender->accounts.dropped[DROP_QUEUE_FULL]);
        warn(sender, DROP_QUEUE_FULL, "drops the oldest reports", "the queue is full");
    }
}

/* The jitter keeps a fleet from coming back all at once. */
static void schedule_retry(struct sender *sender, const struct http_response *response)
{
    sender->backoff = MIN(2 * sender->backoff ?: FIRST_BACKOFF, MAX_BACKOFF);
    sender->allowed_at = now() + MIN(response->retry_after, MAX_RETRY_AFTER);
    sender->retry_at = MAX(sender->allowed_at, now() + sender->backoff / 2) +
                       arc4random_uniform((uint32_t)(sender->backoff / 2 / MILLISECOND)) * MILLISECOND;
    /* The exit does not wait for a server that is not there. */
    if (sender->deadline != UINT64_MAX && !response->status && response->outcome != HTTP_DISCONNECTED)
        sender->deadline = 0;
}

static void heed(struct sender *sender, struct entry *entry, const struct http_response *response)
{
    SCOPED(answer) struct answer answer = answer_judge(&sender->endpoint, response);
    struct push_accounts *accounts = &sender->accounts;
    const char *reason = text_string(&answer.reason);

    accounts->requests++;
    accounts->failed_requests += answer.verdict != VERDICT_ACCEPTED;
    accounts->sent_bytes += response->sent;
    /* More copies went out than answers came. */
    if (response->sent / entry->body.chars.count > (response->status / 100 >= 2) && !entry->was_unanswered) {
        entry->was_unanswered = true;
        accounts->unanswered += entry->value;
    }
    if (answer.verdict == VERDICT_RETRY) {
        warn(sender, TOPIC_RETRYING, "is held up",
             now() < sender->deadline ? reason : "no answer came before the exit");
        schedule_retry(sender, response);
        TAILQ_INSERT_HEAD(&sender->queue, entry, link);
        trim_queue(sender);
        return;
    }
    sender->backoff = 0;
    if (answer.verdict == VERDICT_REFUSED) {
        warn(sender, DROP_REFUSED, "drops reports", reason);
        settle(sender, entry, &accounts->dropped[DROP_REFUSED]);
        return;
    }

    const uint64_t rejected =
        proportion(entry->value, MIN(answer.rejected_profiles, entry->profiles), entry->profiles ?: 1);
    if (answer.rejected_profiles)
        warn(sender, DROP_REJECTED, "drops parts of reports", reason);
    else if (*reason)
        warn(sender, TOPIC_SERVER_WARNING, "works", reason);
    else
        note_recovery(sender);
    settle(sender, entry, &accounts->sent);
    accounts->sent -= rejected;
    accounts->dropped[DROP_REJECTED] += rejected;
}

static bool has_time_left(void *context, uint64_t sent, uint64_t total)
{
    struct sender *sender = context;

    (void)sent, (void)total;
    pthread_mutex_lock(&sender->lock);

    const bool result = now() < sender->deadline;
    pthread_mutex_unlock(&sender->lock);
    return result;
}

static void send_oldest(struct sender *sender)
{
    const struct endpoint *endpoint = &sender->endpoint;
    struct entry *entry = take_oldest(sender);
    const struct http_request request = {
        .method = HTTP_POST,
        .path = endpoint->path,
        .file = -1,
        .body = text_bytes(&entry->body),
        .content_type = endpoint->protocol->content_type,
        .is_gzipped = endpoint->compresses,
        .timeout = endpoint->timeout,
        .progress = has_time_left,
        .context = sender,
    };

    pthread_mutex_unlock(&sender->lock);

    const struct http_response response = http_perform(endpoint->client, &request);
    pthread_mutex_lock(&sender->lock);
    heed(sender, entry, &response);
}

static void *send_all(void *context)
{
    struct sender *sender = context;

    pthread_mutex_lock(&sender->lock);
    while (MAX(now(), sender->retry_at) < sender->deadline) {
        const struct timespec retry_at = {(time_t)(sender->retry_at / SECOND),
                                          (long)(sender->retry_at % SECOND)};

        if (TAILQ_EMPTY(&sender->queue) && sender->deadline != UINT64_MAX)
            break;
        if (TAILQ_EMPTY(&sender->queue))
            pthread_cond_wait(&sender->changed, &sender->lock);
        else if (now() < sender->retry_at)
            pthread_cond_clockwait(&sender->changed, &sender->lock, CLOCK_MONOTONIC, &retry_at);
        else
            send_oldest(sender);
    }
    pthread_mutex_unlock(&sender->lock);
    return NULL;
}

struct error *sender_open(const struct push_options *options, uint64_t queue_size, struct sender **result)
{
    AUTO(sender) struct sender *sender = malloc(sizeof(*sender));

    TRY_ALLOC(sender);
    *sender = (struct sender){
        .queue_size = queue_size,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .queue = TAILQ_HEAD_INITIALIZER(sender->queue),
        .deadline = UINT64_MAX,
    };
    TRY(endpoint_open(options, &sender->endpoint, &sender->warnings));

    const int code = pthread_create(&sender->thread, NULL, send_all, sender);
    if (code)
        return error_errno(code, "cannot start a thread");
    sender->has_thread = true;
    *result = TAKE(sender);
    return NULL;
}

/* The last tries start at once, unless the server has asked for a pause. */
void sender_finish(struct sender *sender)
{
    if (!sender->has_thread)
        return;
    pthread_mutex_lock(&sender->lock);
    sender->deadline = now() + EXIT_GRACE;
    sender->retry_at = sender->allowed_at;
    sender->backoff = 0;
    pthread_cond_signal(&sender->changed);
    pthread_mutex_unlock(&sender->lock);
    pthread_join(sender->thread, NULL);
    sender->has_thread = false;
    while (!TAILQ_EMPTY(&sender->queue))
        settle(sender, take_oldest(sender), &sender->accounts.dropped[DROP_AT_EXIT]);
}

void sender_free(struct sender *sender)
{
    if (!sender)
        return;
    sender_finish(sender);
    endpoint_deinit(&sender->endpoint);
    text_deinit(&sender->warnings);
    free(sender);
}

static struct error *pack(struct bytes body, bool compresses, struct text *packed)
{
    if (compresses)
        return gzip_pack(body, packed);
    text_append_bytes(packed, body.data, body.size);
    return packed->failed ? error_no_memory() : NULL;
}

/* Takes the value of each request that it queues off `left`. */
static struct error *enqueue(struct sender *sender, const struct report *report, uint64_t *left)
{
    SCOPED(export_requests) struct export_requests requests = {0};

    TRY(sender->endpoint.protocol->encode(report, &requests));
    VECTOR_FOR_EACH (request, &requests) {
        AUTO_FREE struct entry *entry = malloc(sizeof(*entry));

        TRY_ALLOC(entry);
        *entry = (struct entry){.value = request->value, .profiles = request->profiles};
        TRY(pack(text_bytes(&request->body), sender->endpoint.compresses, &entry->body));
        *left -= entry->value;

        pthread_mutex_lock(&sender->lock);
        sender->reports += request == requests.items;
        entry->report = sender->reports;
        sender->accounts.recorded += entry->value;
        sender->accounts.queued += entry->value;
        sender->accounts.queued_bytes += entry->body.chars.count;
        TAILQ_INSERT_TAIL(&sender->queue, entry, link);
        entry = NULL;
        trim_queue(sender);
        pthread_cond_signal(&sender->changed);
        pthread_mutex_unlock(&sender->lock);
    }
    return NULL;
}

void sender_add(struct sender *sender, const struct report *report)
{
    const struct aggregate *aggregate = report->exported ?: report->aggregate;
    uint64_t left = 0;

    for (size_t i = 0; i < aggregate_row_count(aggregate); i++)
        left += aggregate_row(aggregate, i).weight.value;

    AUTO(error) struct error *error = enqueue(sender, report, &left);
    if (!left)
        return;
    pthread_mutex_lock(&sender->lock);
    sender->accounts.recorded += left;
    sender->accounts.dropped[DROP_NOT_ENCODED] += left;
    warn(sender, DROP_NOT_ENCODED, "drops reports",
         error ? error->message : "the protocol has no room for some rows");
    pthread_mutex_unlock(&sender->lock);
}

struct push_accounts sender_accounts(struct sender *sender)
{
    pthread_mutex_lock(&sender->lock);

    const struct push_accounts accounts = sender->accounts;
    pthread_mutex_unlock(&sender->lock);
    return accounts;
}

void sender_take_warnings(struct sender *sender, struct text *warnings)
{
    pthread_mutex_lock(&sender->lock);
    if (sender->warnings.chars.count)
        text_append(warnings, text_string(&sender->warnings));
    text_clear(&sender->warnings);
    pthread_mutex_unlock(&sender->lock);
}
