#include "session/recorder.h"

#include <errno.h>
#include <pthread.h>

#include "base/memory.h"
#include "formats/file_series.h"
#include "sample/slice.h"

enum {
    MEMORY_SHARE = 8,  /* the slices get an eighth of the limit, since writing them takes thrice that again */
    FEWEST_SLICES = 4, /* in that share: an interval ends early rather than grow larger */
    SLICE_COST = 8 << 10, /* of an empty one */
    CHECKPOINTS = 256,    /* in a span, at most */
};

/* Times are those of clock_now() unless they are said to count from 1970. */
struct interval {
    struct slice slice;
    struct time_span covers; /* since 1970 */
    uint64_t end;
    uint64_t size;
    uint32_t holders; /* the recorder, and a dump; only the main thread counts them */
};

NAMED_VECTOR(intervals, struct interval *); /* the oldest first */

/* What was lost or filtered out has no stack to carry a time, so the totals are noted as time goes by. */
struct checkpoint {
    uint64_t time;
    struct accounts accounts; /* a plain copy */
};

/* A file in the making. Its thread has this and the series of files to itself, until it is joined. */
struct dump {
    struct intervals intervals;
    uint64_t from;
    struct report report;
    struct accounts accounts;
    struct utsname host;
    const char *cause;
    bool is_short; /* of the span, for lack of memory */
    struct error *error;
};

/* What a signal has asked for, or a condition. Neither has to wait for the other's rest. */
struct request {
    const char *cause; /* NULL if no file is owed */
    uint64_t due;
    uint64_t rests_until;
};

struct recorder {
    struct session *session;
    const struct recorder_options *options;
    uint64_t max_size;
    uint64_t size;
    struct intervals intervals;
    VECTOR(struct checkpoint) checkpoints;
    uint64_t evicted_until; /* the end of the last interval that went before its time */

    struct triggers *triggers;
    struct request by_signal;
    struct request by_condition;

    struct file_series files;
    struct dump dump;
    pthread_t thread;
    bool is_writing;
};

static void release(struct interval *interval)
{
    if (--interval->holders)
        return;
    slice_deinit(&interval->slice);
    free(interval);
}

static void release_all(struct intervals *intervals)
{
    VECTOR_FOR_EACH (interval, intervals)
        release(*interval);
    free((void *)intervals->items);
    *intervals = (struct intervals){0};
}

/* Converts by the interval's own end, so that it does not matter if the clock has been set since. */
static uint64_t tick_of(const struct interval *interval, uint64_t time)
{
    const uint64_t since_1970 = interval->covers.until - (interval->end - time);

    return since_1970 - since_1970 % TICK_LENGTH;
}

static struct error *write_dump(struct recorder *recorder)
{
    struct dump *dump = &recorder->dump;
    SCOPED(slice) struct slice all = {0};
    SCOPED(accounts) struct accounts accounts = dump->accounts;
    struct report report = dump->report;

    VECTOR_FOR_EACH (each, &dump->intervals)
        TRY(slice_add(&all, (*each)->slice.aggregate, (*each)->slice.symbolizer, tick_of(*each, dump->from)));
    for (size_t i = 0; i < aggregate_row_count(all.aggregate); i++) {
        const struct aggregate_row row = aggregate_row(all.aggregate, i);

        TRY(accounts_add(&accounts, all.symbolizer, &row.stack, &row.weight));
    }
    accounts.seen = accounts.reported + accounts.filtered + accounts_lost(&accounts);
    report.aggregate = all.aggregate;
    report.symbolizer = all.symbolizer;
    report.accounts = &accounts;
    return file_series_write(&recorder->files, recorder->session->options->format, &report);
}

static void *write_in_background(void *context)
{
    struct recorder *recorder = context;

    recorder->dump.error = write_dump(recorder);
    return NULL;
}

/* Returns the accounts since `from`, less all that the stacks themselves will tell. */
static struct accounts accounts_without_stacks(const struct recorder *recorder, uint64_t from)
{
    const size_t earlier = VECTOR_UPPER_BOUND(&recorder->checkpoints, time, from);
    struct accounts accounts =
        accounts_since(&recorder->session->pipeline.accounts,
                       earlier ? &recorder->checkpoints.items[earlier - 1].accounts : &(struct accounts){0});

    accounts.events = accounts.reported = accounts.frames = accounts.named_frames = 0;
    memset(accounts.ends, 0, sizeof(accounts.ends));
    return accounts;
}

/* `latest` is the report of the newest interval. */
static struct error *prepare_dump(struct recorder *recorder, const struct report *latest, uint64_t span_start,
                                  const char *cause)
{
    const struct interval *oldest = recorder->intervals.items[0];
    struct dump *dump = &recorder->dump;
    const uint64_t from = MAX(span_start, recorder->evicted_until);

    *dump = (struct dump){.from = from,
                          .report = *latest,
                          .accounts = accounts_without_stacks(recorder, from),
                          .host = *latest->host,
                          .cause = cause,
                          .is_short = from > span_start};
    dump->report.start = MAX(oldest->covers.from, tick_of(oldest, from));
    dump->report.host = &dump->host;
    dump->report.titles = NULL;
    dump->report.exported = NULL;
    dump->report.is_one_of_many = false;
    VECTOR_FOR_EACH (interval, &recorder->intervals) {
        TRY_ALLOC(VECTOR_PUSH(&dump->intervals, *interval));
        (*interval)->holders++;
    }
    return NULL;
}

/* A file that could not be written spoils only the exit status. */
static void conclude_dump(struct recorder *recorder, struct text *warnings)
{
    struct dump *dump = &recorder->dump;
    AUTO(error) struct error *error = TAKE(dump->error);
    const double seconds = (double)(dump->report.end - dump->report.start) / SECOND;

    release_all(&dump->intervals);
    recorder->is_writing = false;
    if (error) {
        text_printf(warnings, "no recording for %s: ", dump->cause);
        text_append_escaped(warnings, error->message);
        text_append(warnings, "\n");
        recorder->session->has_failed = true;
        return;
    }
    console_say(&recorder->session->console, "wrote %s: the last %.1f s, for %s",
                text_string(&recorder->files.path), seconds, dump->cause);
    if (dump->is_short)
        text_printf(warnings, "memory held only %.1f s of the %.13g s of --last; raise %s\n", seconds,
                    (double)recorder->options->span / SECOND, dump->accounts.memory_limit);
}

static void await_dump(struct recorder *recorder, struct text *warnings)
{
    if (!recorder->is_writing)
        return;
    pthread_join(recorder->thread, NULL);
    conclude_dump(recorder, warnings);
}

static void drop_oldest(struct recorder *recorder, uint64_t span_start, const char *limit,
                        struct text *warnings)
{
    struct interval *oldest = recorder->intervals.items[0];

    if (oldest->end > span_start && !recorder->evicted_until)
        text_printf(warnings, "memory does not hold all of --last, so recordings are shorter; raise %s\n",
                    limit);
    if (oldest->end > span_start)
        recorder->evicted_until = oldest->end;
    recorder->size -= oldest->size;
    release(oldest);
    VECTOR_REMOVE_FIRST(&recorder->intervals, 1);
}

static void evict(struct recorder *recorder, uint64_t span_start, const char *limit, struct text *warnings)
{
    const struct intervals *intervals = &recorder->intervals;

    while (intervals->count > 1 &&
           (intervals->items[0]->end <= span_start || recorder->size > recorder->max_size))
        drop_oldest(recorder, span_start, limit, warnings);
}

/* Copies the report into the newest interval. While memory is lacking, the older ones make room. */
static struct error *fill(struct recorder *recorder, struct slice *slice, const struct report *report,
                          uint64_t span_start, struct text *warnings)
{
    for (;;) {
        struct error *error = slice_add(slice, report->aggregate, report->symbolizer, 0);

        if (!error || error->code != ENOMEM || recorder->intervals.count == 1)
            return error;
        error_free(error);
        slice_deinit(slice);
        *slice = (struct slice){0};
        await_dump(recorder, warnings); /* which holds them too */
        drop_oldest(recorder, span_start, report->accounts->memory_limit, warnings);
    }
}

static bool is_due(const struct request *request, uint64_t now)
{
    return request->cause && now >= request->due;
}

static bool may_dump(const struct recorder *recorder, uint64_t now)
{
    return !recorder->is_writing &&
           (is_due(&recorder->by_signal, now) || is_due(&recorder->by_condition, now));
}

/* Returns its cause if it is due, or NULL. */
static const char *answer(struct request *request, const struct trigger_timing *timing, uint64_t now)
{
    if (!is_due(request, now))
        return NULL;
    request->rests_until = now + timing->rest;
    return TAKE(request->cause);
}

static struct error *take(void *context, const struct report *report, struct text *warnings)
{
    struct recorder *recorder = context;
    const uint64_t end = recorder->session->covers.until;
    const uint64_t span_start = end - MIN(end, recorder->options->span);
    AUTO_FREE struct interval *fresh = malloc(sizeof(*fresh));

    TRY_ALLOC(fresh && VECTOR_PUSH(&recorder->intervals, fresh));

    struct interval *interval = TAKE(fresh);
    *interval = (struct interval){.covers = {report->start, report->end},
                                  .end = end,
                                  .size = SLICE_COST + aggregate_size(report->aggregate),
                                  .holders = 1};
    recorder->size += interval->size;
    evict(recorder, span_start, report->accounts->memory_limit, warnings);
    TRY(fill(recorder, &interval->slice, report, span_start, warnings));
    if (recorder->session->is_over) {
        await_dump(recorder, warnings);
        TRY(prepare_dump(recorder, report, span_start, "the end"));
        recorder->dump.error = write_dump(recorder);
        conclude_dump(recorder, warnings);
    } else if (may_dump(recorder, end)) {
        const char *by_signal = answer(&recorder->by_signal, &recorder->options->on_signal, end),
                   *by_condition = answer(&recorder->by_condition, &recorder->options->on_condition, end);

        TRY(prepare_dump(recorder, report, span_start, by_condition ?: by_signal));

        const int code = pthread_create(&recorder->thread, NULL, write_in_background, recorder);
        recorder->is_writing = !code;
        if (code) {
            recorder->dump.error = error_errno(code, "cannot start a thread");
            conclude_dump(recorder, warnings);
        }
    }
    return NULL;
}

static struct error *add_checkpoint(struct recorder *recorder, uint64_t now)
{
    const uint64_t span = recorder->options->span;
    const size_t count = recorder->checkpoints.count;

    if (count && now - recorder->checkpoints.items[count - 1].time < span / CHECKPOINTS)
        return NULL;
    while (recorder->checkpoints.count > 1 && now - recorder->checkpoints.items[1].time > span)
        VECTOR_REMOVE_FIRST(&recorder->checkpoints, 1);
    TRY(capture_read_counters(recorder->session->capture));
    TRY_ALLOC(
        VECTOR_PUSH(&recorder->checkpoints, (struct checkpoint){now, recorder->session->pipeline.accounts}));
    return NULL;
}

/* False while it rests. A cause that comes while another waits shares its file. */
static bool ask(struct request *request, const struct trigger_timing *timing, const char *cause, uint64_t now)
{
    if (now < request->rests_until)
        return false;
    if (!request->cause)
        *request = (struct request){.cause = cause, .due = now + timing->after};
    return true;
}

static struct error *poll_recorder(void *context, struct text *warnings)
{
    struct recorder *recorder = context;
    const struct recorder_options *options = recorder->options;
    struct session *session = recorder->session;
    const char *met;

    if (recorder->is_writing && !pthread_tryjoin_np(recorder->thread, NULL))
        conclude_dump(recorder, warnings);

    const uint64_t now = clock_now();
    TRY(add_checkpoint(recorder, now));
    TRY(triggers_poll(recorder->triggers, now, &met));
    if (met)
        ask(&recorder->by_condition, &options->on_condition, met, now);
    /* A condition that lasts will be met again after the rest. A signal has to be remembered. */
    if (session->is_signalled)
        session->is_signalled = !ask(&recorder->by_signal, &options->on_signal, "SIGUSR1", now);
    session->ends_interval |=
        may_dump(recorder, now) ||
        aggregate_size(aggregate_sink_aggregate(session->pipeline.sink)) > recorder->max_size / FEWEST_SLICES;
    return NULL;
}

static void free_recorder(void *context)
{
    struct recorder *recorder = context;

    if (recorder->is_writing)
        pthread_join(recorder->thread, NULL);
    error_free(recorder->dump.error);
    release_all(&recorder->dump.intervals);
    release_all(&recorder->intervals);
    free(recorder->checkpoints.items);
    triggers_free(recorder->triggers);
    file_series_deinit(&recorder->files);
    free(recorder);
}

struct error *recorder_attach(struct session *session)
{
    const struct options *options = session->options;
    struct recorder *recorder = malloc(sizeof(*recorder));

    TRY_ALLOC(recorder);
    *recorder = (struct recorder){.session = session,
                                  .options = &options->recorder,
                                  .max_size = memory_limit().size / MEMORY_SHARE,
                                  .files = {.pattern = options->output_path, .keep = options->recorder.keep}};
    TRY(session_add_consumer(session, (struct report_consumer){recorder, .poll = poll_recorder, .take = take,
                                                               .free = free_recorder}));
    TRY(file_series_check(&recorder->files));
    return triggers_new(&options->recorder.conditions, session->target, &options->target,
                        &recorder->triggers);
}
