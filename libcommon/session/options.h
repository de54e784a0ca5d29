/* What the user has asked of a run. cli/ fills it in. */
#pragma once

#include "bpf/abi/wait_settings.h"
#include "capture/capture.h"
#include "capture/sampler.h"
#include "formats/format.h"
#include "push/endpoint.h"
#include "session/triggers.h"

struct trigger_timing {
    uint64_t after; /* from a trigger to the end of its file */
    uint64_t rest;  /* from one file to the next trigger */
};

struct recorder_options {
    uint64_t span; /* in nanoseconds; 0 if there is no flight recorder */
    uint64_t keep; /* files; 0 for all */
    struct conditions conditions;
    struct trigger_timing on_condition;
    struct trigger_timing on_signal;
    bool has_after; /* these were given, and so hold for both */
    bool has_rest;
};

struct options {
    const char *tool;
    const char *invocation; /* for a report to show */
    struct target_spec target;
    const char *tid_flag;         /* as the user typed it */
    uint64_t duration;            /* in nanoseconds; 0 for no limit */
    const char *duration_operand; /* as typed; NULL if an option gave the duration */
    uint64_t interval;            /* between reports, in nanoseconds; 0 for just one */
    double max_overhead;          /* of probes, in percent of the targets' time; 0 for no limit */
    double max_cpu;               /* the tool's own, in percent of one CPU; 0 for no limit */
    const char *metrics_path;
    struct sampling sampling;
    struct wait_settings waits;
    struct stack_options stacks;

    struct locator_options files;
    struct naming_options naming;
    bool drops_native_frames;
    const char *save_directory;

    struct key_list default_keys; /* that tell rows apart without --labels: a name, an id, and any more */
    bool has_label_keys;
    bool shows_all_labels;
    struct key_list label_keys;
    struct label_needs implied_needs; /* besides those of the keys that were asked for */
    struct sample_filter filter;
    struct arena arena;  /* for values that are not as they were typed */
    uint64_t max_memory; /* in bytes */
    size_t max_rows;
    bool is_rereading; /* a recording, whose own size bounds its rows and labels */

    struct push_options push;
    struct recorder_options recorder;
    bool discards_reports; /* an interval's report goes only to the session's consumers */

    const char *output_path;
    bool rotates; /* that is a pattern for strftime(), and each interval gets a file */
    const struct format *format;
    bool format_is_by_ending; /* one that yields */
    const struct format *default_format;
    struct report_style style;
    bool timeline;   /* the time of each sample is kept */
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

/* Whether a live run's samples are for a store of profiles; and whether they are for nothing else. */
bool options_export(const struct options *options);
bool options_only_export(const struct options *options);

/* Returns the keys that tell a report's rows apart, or NULL for all. */
const struct key_list *options_aggregate_keys(const struct options *options);

/* For a tool that times waits: whether they get the label WAIT_KEY. */
bool options_tell_wait_kinds(const struct options *options);

struct label_needs options_label_needs(const struct options *options);

/* If keys were asked for and never came up, appends `lead`, those keys, and the ones that did. */
void options_describe_missing_keys(const struct options *options, const struct pipeline *pipeline,
                                   const char *lead, struct text *line);
