/*
 * One run of a tracing tool, from its command line to its exit status. session_main() checks what it can and
 * prepares the command, and then calls the tool, which goes through:
 *
 *     session_load     loads the tool's BPF; the tool then attaches its own programs
 *     session_start    takes events from now on, and starts the command
 *     session_collect  hands records to the tool; again and again, until the run is over
 *     session_stop     hands over the last of them
 *     session_finish   puts the report in place, and says how it went
 */
#pragma once

#include "base/interner.h"
#include "capture/command.h"
#include "cli/arguments.h"
#include "cli/options.h"
#include "formats/output.h"
#include "sample/accounts.h"
#include "session/console.h"
#include "store/saver.h"

struct session {
    const struct options *options;
    struct console console;
    struct output *output;
    struct text output_name; /* if it rotates */
    struct command *command; /* NULL if there is none */
    int signals;
    struct loading loading; /* for the tool to open its skeleton with */
    struct target *target;
    struct locator *locator;
    struct saver *saver; /* NULL without --save-symbols */
    bool has_failed;
    void *reserve;         /* NULL while it is not held */
    bool is_out_of_memory; /* so the run is over, and handlers must drop what they are given */
    struct capture *capture;
    struct symbolizer *symbolizer; /* the capture's */
    struct accounts accounts;
    struct interner label_keys; /* that have come up */

    uint64_t began;
    bool is_over;      /* the tool may set it too */
    bool shows_status; /* on a terminal, once a second */
    uint64_t seconds_shown;
    uint64_t filtered_in_kernel; /* the part of the accounts's that is */

    /* The tool's attachments to the kernel. It may set any of these. */
    void *hooks;
    struct error *(*poll_hooks)(void *hooks, struct text *warnings);   /* ten times a second */
    struct error *(*finish_hooks)(void *hooks, struct text *warnings); /* once the last event is in */
    uint64_t (*count_skipped)(const void *hooks); /* events that the kernel kept from BPF, so far */
    uint64_t polled_at;
};

/*
 * Parses the command line into `options`, which it takes over, and calls `tool`. Reports any error, and
 * returns the exit status. A tool with options of its own keeps them in a structure that starts with the
 * shared ones.
 */
int session_main(const struct command_line *line, int argc, char **argv, struct options *options,
                 struct error *(*tool)(struct session *session));

/* The request's stack and naming options are taken from the session's. */
struct error *session_load(struct session *session, struct capture_request request);

/* `header` is printed first, if it is not NULL. */
struct error *session_start(struct session *session, const char *header);

/* While it collects, a session holds some address space back, for reports and other work that must not fail.
 */
void session_hold_reserve(struct session *session, bool holds);

/* Returns at the time `until`, or sooner if the run is over. */
struct error *session_collect(struct session *session, uint64_t until);

/* For the handler: as capture_labels(). */
struct error *session_labels(struct session *session, struct bytes *record, const struct label_set **labels);

/* Brings the accounts up to date with BPF's counters. */
struct error *session_read_counters(struct session *session);

/* After an interval's report: sends it on its way. If it has a file of its own, the next one's is opened. */
struct error *session_next_report(struct session *session);

struct error *session_stop(struct session *session);

/* Once all that was gathered is in the accounts: enters what a lack of memory has cost, and its cause. */
void session_settle(struct session *session);

/* Puts the finished report in place, and prints the closing line. */
struct error *session_finish(struct session *session);
