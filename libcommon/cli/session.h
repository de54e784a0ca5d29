/*
 * One run of a tracing tool, from its command line to its exit status. session_main() checks what it can and
 * prepares the command, and then calls the tool, which goes through:
 *
 *     session_load     loads the tool's BPF; the tool then attaches its own programs
 *     session_run      starts the command, and hands records to the tool until something ends the run
 *     session_finish   puts the report in place, and says how it went
 */
#pragma once

#include "capture/command.h"
#include "cli/arguments.h"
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

/* Parses the command line into `options`, and calls `tool`. Reports any error, and returns the exit status.
 */
int session_main(const struct command_line *line, int argc, char **argv, struct options *options,
                 struct error *(*tool)(struct session *session));

/* The request's stack and naming options are taken from the session's. */
struct error *session_load(struct session *session, struct capture_request request);

/* `header` goes before the report, in a format that has room for one. */
struct error *session_run(struct session *session, const char *header);

/* Puts the finished report in place, and prints the closing line. */
struct error *session_finish(struct session *session);
