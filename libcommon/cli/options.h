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

extern const struct argp target_options;       /* -p, --follow, --cgroup, ... */
extern const struct argp thread_options;       /* -L */
extern const struct argp sampling_options;     /* -F, -c, -C, -I, and the duration */
extern const struct argp unwind_options;       /* --unwind, --max-depth, --max-stack-size */
extern const struct argp memory_option;        /* --max-memory */
extern const struct argp naming_options;       /* --symbols, --lines, --no-inline, ... */
extern const struct argp short_symbols_option; /* -s, in the tools where bcc has not taken it */
extern const struct argp raw_option;           /* --raw */
extern const struct argp save_option;          /* --save-symbols */
extern const struct argp download_options;     /* --no-debuginfod */
extern const struct argp label_options;        /* --labels, --where */
extern const struct argp counting_options;     /* -d, -U, -K, --interval, ... */
extern const struct argp format_options;       /* -f, --format */
extern const struct argp output_options;       /* -o, -q */
extern const struct argp verbose_option;       /* -v */

/* What a tool that counts stacks takes, besides its targets and -v. */
#define STACK_COUNTING_OPTIONS                                                                            \
    &counting_options, &format_options, &unwind_options, &naming_options, &download_options, &raw_option, \
        &save_option, &memory_option, &label_options, &output_options

/* Takes the value of --symbols. */
struct error *parse_symbol_paths(char *list, struct options *options);

/* For the parser of a -s that is bcc's --offset: fails if the user seems to have meant --symbols. */
struct error *refuse_file_after_offset(const struct argp_state *state);
