/* Runs argp so that every mistake is one line, and parses the values that options take. */
#pragma once

#include <argp.h>

#include "session/session.h"

struct command_line {
    const char *tool;
    const char *operands; /* for the usage line */
    const char *help;     /* what goes before the options, "\v", and the examples */
    /* NULL-terminated. All get the same input; ARGP_KEY_END reaches the last group first. */
    const struct argp *const *groups;
};

/*
 * Whatever follows "--" is left in `command`, unless that is NULL. Sets `answered` if --help or --version
 * was all that was asked for.
 */
struct error *arguments_parse(const struct command_line *line, int argc, char **argv, void *input,
                              char *const **command, bool *answered);

/* For a group's parser: passes on `error`, which may be NULL. */
error_t arguments_check(const struct argp_state *state, struct error *error);

/* A whole decimal number from `least` to `most`. `what` names it in the error. */
struct error *parse_number(const char *what, const char *text, uint64_t least, uint64_t most,
                           uint64_t *number);

/* The same for whole seconds, and for a CPU, where -1 is bcc's way to say all. */
struct error *parse_seconds(const char *what, const char *text, uint64_t *seconds);
struct error *parse_cpu(const char *what, const char *text, int32_t *cpu);

/* Seconds, or a number with ms, s, m or h. It may have a fraction, and may be 0. */
struct error *parse_time(const char *text, uint64_t *nanoseconds);

/* The same for how long to run, or how often to report. */
struct error *parse_period(const char *what, const char *text, uint64_t *nanoseconds);

/* A number with an optional K, M or G. */
struct error *parse_size(const char *what, const char *text, uint64_t least, uint64_t most, uint64_t *size);

/* Takes the next item off a comma-separated list, which it cuts up. Skips spaces and empty items; NULL at the
 * end. */
char *next_list_item(char **list);

/* Appends a list of process or thread ids. */
struct error *parse_ids(const char *what, char *list, struct pid_list *ids);

/* The main() of a tracing tool: parses the command line into `options`, which it takes over, and runs a
 * session. A tool with options of its own keeps them in a structure that starts with the shared ones. */
int tool_main(const struct command_line *line, int argc, char **argv, struct options *options,
              tool_function *tool);
