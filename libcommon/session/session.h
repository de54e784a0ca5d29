/*
 * One run of a tracing tool, from its options to its exit status. session_main() checks what it can and
 * prepares the command, and then calls the tool. That opens its skeleton, calls session_load(), attaches its
 * programs, and calls session_run().
 */
#pragma once

#include "capture/command.h"
#include "session/console.h"
#include "session/governor.h"
#include "session/metrics.h"
#include "session/sinks.h"
#include "store/saver.h"

/* The tool's attachments to the kernel. It may set any of these. */
struct event_source {
    void *context;
    struct error *(*poll)(void *context, struct text *warnings); /* ten times a second */
    /* To bring in what no event has told of yet. The session's `covers` is set by then. */
    struct error *(*before_report)(void *context, bool is_last);
    struct error *(*finish)(void *context, struct text *warnings); /* once the last event is in */
};

/* What gets each interval's report, beside the output. Any of the functions may be NULL. */
struct report_consumer {
    void *context;
    struct error *(*poll)(void *context, struct text *warnings); /* ten times a second */
    /* The report's tables are reset after this. It must not wait, since no events are read meanwhile. */
    struct error *(*take)(void *context, const struct report *report, struct text *warnings);
    /* After the last report. It may append "; ..." to `remark`, for the closing line. */
    struct error *(*finish)(void *context, struct text *warnings, struct text *remark);
    void (*measure)(void *context, struct metrics *metrics); /* adds its own accounts, for --metrics */
    void (*free)(void *context);
};

struct session {
    const struct options *options;
    struct console console;
    struct text warnings; /* that the console has not shown yet */
    struct text remark;   /* that ends the status line and the closing line; the tool may set it */
    struct output *output;
    struct text output_name; /* if it rotates */
    struct command *command; /* NULL if there is none */
    int signals;
    struct loading loading; /* for the tool to open its skeleton with */
    struct target *target;
    struct locator *locator;
    struct sender *sender; /* NULL without --push; see push/sender.h */
    struct saver *saver;   /* NULL without --save-symbols */
    void *reserve; /* address space for reports, and other work that must not fail; NULL while it is in use */

    struct event_source source;
    VECTOR(struct report_consumer) consumers;
    struct capture *capture;
    struct pipeline pipeline;
    struct governor governor; /* a tool that samples sets it */
    uint64_t latency;         /* the longest that a sample waits to be read */

    uint64_t began;
    uint64_t polled_at;
    uint64_t reset_at;
    uint64_t measured_at;
    uint64_t seconds_shown;
    struct time_span covers;  /* the next report; a tool that knows better may set either end */
    uint64_t reported_until;  /* since 1970; kept, because no two conversions of a time quite agree */
    struct accounts reported; /* a plain copy of the pipeline's, as of the last report */
    bool shows_status;        /* on a terminal, once a second */
    bool has_merged;          /* intervals, for a slow reader */
    bool is_signalled;        /* by a SIGUSR1 that the flight recorder has yet to answer */
    bool ends_interval;       /* a consumer sets it to get the next report at once */
    bool is_over;             /* the tool may set it too */
    uint64_t batching_time;   /* slept after waking, so that more records are read in one pass; or 0 */
    bool takes_census;        /* the tool starts the accounts anew for each report */
    bool has_stale_metrics;
    bool is_out_of_memory;
    bool has_failed;
};

typedef struct error *tool_function(struct session *session);

/* Calls `tool`, reports any error, and returns the exit status. */
int session_main(const struct options *options, tool_function *tool);

/* Consumers are called in the order in which they were added. One that takes reports needs the aggregate
 * sink. The session frees it, also if this fails. */
struct error *session_add_consumer(struct session *session, struct report_consumer consumer);

/* Loads the tool's BPF, with its samples to go to the sink that `open_sink` makes. */
struct error *session_load(struct session *session, struct capture_request request, sink_opener *open_sink);

/*
 * Starts the command, and takes samples until the run is over, with a report after each interval and at the
 * end. Then prints the closing line. `header` and `footer` go around the reports, in a format that has room
 * for them.
 */
struct error *session_run(struct session *session, const char *header, const char *footer);
