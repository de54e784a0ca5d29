/*
 * The options that the tracing tools share, in groups. A tool lists the groups that it wants as argp
 * children. Each group's input is the tool's `struct options`.
 */
#pragma once

#include "cli/arguments.h"

/* The order of the sections of --help. */
enum option_section {
    SECTION_TARGETS = 1,
    SECTION_EVENTS,
    SECTION_STACKS,
    SECTION_NAMES,
    SECTION_OUTPUT,
};

extern const struct argp target_options;       /* -p, --comm, --cgroup, ..., and --duration */
extern const struct argp thread_options;       /* -L */
extern const struct argp sampling_options;     /* -F, -c, -C, -I */
extern const struct argp wait_options;         /* -t, -u, -k, --exact; and rows by thread */
extern const struct argp wait_filter_options;  /* -m, -M, --state */
extern const struct argp duration_operand;     /* in the tools that have no other */
extern const struct argp unwind_options;       /* --unwind, --max-depth, --max-stack-size */
extern const struct argp memory_option;        /* --max-memory */
extern const struct argp overhead_option;      /* --max-overhead, in the tools with probes */
extern const struct argp naming_options;       /* --symbols, --lines, --no-inline, ... */
extern const struct argp short_symbols_option; /* -s, in the tools where bcc has not taken it */
extern const struct argp raw_option;           /* --raw */
extern const struct argp save_option;          /* --save-symbols */
extern const struct argp download_options;     /* --no-debuginfod */
extern const struct argp label_options;        /* --labels, --where */
extern const struct argp counting_options;     /* -d, -U, -K, --interval, ... */
extern const struct argp format_options;       /* -f, --format */
extern const struct argp timeline_option;      /* --timeline */
extern const struct argp recorder_options;     /* --last, --when, --keep, ... */
extern const struct argp output_options;       /* -o, -q */
extern const struct argp verbose_option;       /* -v */

/* --metrics; and the same with --max-cpu, for a tool that samples. */
extern const struct argp service_options, sampling_service_options;

/* --push and its like. It goes after the groups above, so that it has the first say on their defaults. */
extern const struct argp push_options;

/* For a tool in which bcc has taken --top and -o. */
extern const struct argp format_options_without_top, long_output_options;

/* What a tool that counts stacks takes, besides its targets and -v. */
#define STACK_COUNTING_OPTIONS                                                                            \
    &counting_options, &format_options, &unwind_options, &naming_options, &download_options, &raw_option, \
        &save_option, &memory_option, &label_options, &output_options, &timeline_option, &recorder_options

/* Settles the format, by the ending of -o, the options and the default. For a tool that lacks format_options.
 */
void heed_ending(struct options *options);

/* If only an ending that yields has chosen the format, goes back to the default, with a warning. */
void ignore_ending(struct options *options, const char *why);

/* Takes the value of --symbols. */
struct error *parse_symbol_paths(char *list, struct options *options);

/* For the parser of a -s that is bcc's --offset: fails if the user seems to have meant --symbols. */
struct error *refuse_file_after_offset(const struct argp_state *state);

/* For the tools in which -t and -L both name threads. */
struct error *parse_tids(struct options *options, int key, char *argument);
