/*
 * The options that the tracing tools share, in groups. A tool lists the groups that it wants as argp
 * children. Each group's input is the tool's `struct options`.
 */
#pragma once

#include <argp.h>

#include "base/text.h"
#include "capture/capture.h"
#include "capture/sampler.h"
#include "formats/format.h"

struct options {
    const char *tool;
    const char *unit; /* what it counts, in the plural */
    struct target_spec target;
    const char *tid_flag; /* as the user typed it */
    uint64_t duration;    /* in seconds; 0 for no limit */
    uint64_t interval;    /* between reports, in seconds; 0 for just one */
    struct sampling sampling;
    struct stack_options stacks;

    struct locator_options files;
    struct naming_options naming;
    const char *save_directory;

    struct key_list default_keys; /* that tell rows apart without --labels: a name, an id, and any more */
    bool has_label_keys;
    bool shows_all_labels;
    struct key_list label_keys;
    struct label_list conditions;
    struct arena arena;  /* for values that are not as they were typed */
    uint64_t max_memory; /* in bytes */
    size_t max_rows;
    uint32_t kernel_rows; /* stacks that BPF can count at one time */

    const char *output_path;
    bool rotates; /* that is a pattern for strftime(), and each interval gets a file */
    const struct format *format;
    const struct format *default_format;
    struct report_style style;
    bool timestamps; /* each report in text starts with the time of day */
    bool quiet;
    bool verbose;
    bool shows_libbpf_log;
};

/* Returns the defaults. */
struct options options_for(const char *tool, const char *unit);
void options_deinit(struct options *options);

/* Returns the keys that tell a report's rows apart, or NULL for all. */
const struct key_list *options_aggregate_keys(const struct options *options);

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
extern const struct argp reach_options;        /* --unwind, --max-depth, --max-stack-size */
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

/* Takes the value of --symbols. */
struct error *parse_symbol_paths(char *list, struct options *options);

/* For the parser of a -s that is bcc's --offset: fails if the user seems to have meant --symbols. */
struct error *refuse_file_after_offset(const struct argp_state *state);
