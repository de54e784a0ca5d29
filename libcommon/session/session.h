/*
 * One run of a tracing tool, from its options to its exit status. session_main() checks what it can and
 * prepares the command, and then calls the tool. That opens its skeleton, calls session_load(), attaches its
 * programs, and calls session_run().
 */
#pragma once

#include "capture/command.h"
#include "session/console.h"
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

struct session {
    const struct options *options;
    struct console console;
    struct text warnings; /* that the console has not shown yet */
    struct output *output;
    struct text output_name; /* if it rotates */
    struct command *command; /* NULL if there is none */
    int signals;
    struct loading loading; /* for the tool to open its skeleton with */
    struct target *target;
    struct locator *locator;
    struct saver *saver; /* NULL without --save-symbols */
    void *reserve; /* address space for reports, and other work that must not fail; NULL while it is in use */

    struct event_source source;
    struct capture *capture;
    struct pipeline pipeline;
    uint64_t latency; /* the longest that a sample waits to be read */

    uint64_t began;
    uint64_t polled_at;
    uint64_t reset_at;
    uint64_t seconds_shown;
    struct time_span covers;  /* the next report; a tool that knows better may set either end */
    uint64_t reported_until;  /* since 1970; kept, because no two conversions of a time quite agree */
    struct accounts reported; /* a plain copy of the pipeline's, as of the last report */
    bool shows_status;        /* on a terminal, once a second */
    bool has_merged;          /* intervals, for a slow reader */
    bool is_over;             /* the tool may set it too */
    bool is_out_of_memory;
    bool has_failed;
};

typedef struct error *tool_function(struct session *session);

/* Calls `tool`, reports any error, and returns the exit status. */
int session_main(const struct options *options, tool_function *tool);

/* Loads the tool's BPF, with its samples to go to the sink that `open_sink` makes. */
struct error *session_load(struct session *session, struct capture_request request, sink_opener *open_sink);

/*
 * Starts the command, and takes samples until the run is over, with a report after each interval and at the
 * end. Then prints the closing line. `header` and `footer` go around the reports, in a format that has room
 * for them.
 */
struct error *session_run(struct session *session, const char *header, const char *footer);
