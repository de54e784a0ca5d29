/*
 * One run of a tracing tool, from its options to its exit status:
 *
 *     session_open    checks what it can, and prepares the command
 *     session_load    loads the tool's BPF; the tool then attaches its own programs
 *     session_run     starts the command, and hands records to the tool until something ends the run
 *     session_close   waits for the command, and gives the exit status
 */
#pragma once

#include "capture/command.h"
#include "cli/console.h"
#include "cli/options.h"
#include "report/output.h"
#include "report/summary.h"

struct session {
    const struct options *options;
    struct console console;
    struct output *output;
    struct command *command; /* NULL if there is none */
    int signals;
    struct target *target;
    struct locator *locator;
    struct capture *capture;
    struct symbolizer *symbolizer; /* the capture's */
    struct summary summary;
};

/* `unit` is what the tool counts, in the plural. Call session_close() whether this succeeds or not. */
struct error *session_open(struct session *session, const struct options *options, const char *unit);

/* The request's stack options are taken from the session's. */
struct error *session_load(struct session *session, struct capture_request request);

/* `header` goes before the report, in a format that has room for one. */
struct error *session_run(struct session *session, const char *header);

/* Puts the finished report in place, and prints the closing line. */
struct error *session_finish(struct session *session);

/* Reports and consumes `error`, which may be NULL. Returns the exit status. */
int session_close(struct session *session, struct error *error);
