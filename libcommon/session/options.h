/* What the user has asked of a run. cli/ fills it in. */
#pragma once

#include "capture/capture.h"
#include "capture/sampler.h"
#include "formats/format.h"

struct options {
    const char *tool;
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
    struct sample_filter filter;
    struct arena arena;  /* for values that are not as they were typed */
    uint64_t max_memory; /* in bytes */
    size_t max_rows;     /* SIZE_MAX for a recording, whose own size bounds its rows and labels */

    const char *output_path;
    bool rotates; /* that is a pattern for strftime(), and each interval gets a file */
    const struct format *format;
    const struct format *default_format;
    struct report_style style;
    bool timestamps; /* each report in text starts with the time of day */
    struct event_style event_style;
    bool counts_equal_events; /* and prints them at the end, not as they come */
    bool quiet;
    bool verbose;
    bool shows_libbpf_log;
};

/* Returns the defaults. */
struct options options_for(const char *tool);
void options_deinit(struct options *options);

/* Returns the keys that tell a report's rows apart, or NULL for all. */
const struct key_list *options_aggregate_keys(const struct options *options);

struct label_needs options_label_needs(const struct options *options);

/* Appends, for the closing line, the keys that were asked for and never came up, and those that did. */
void options_describe_missing_keys(const struct options *options, const struct pipeline *pipeline,
                                   struct text *line);
