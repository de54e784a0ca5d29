/* The formats of reports. libcommon/README.md has the recipe for another. */
#pragma once

#include <stdio.h>
#include <sys/utsname.h>

#include "formats/output.h"
#include "formats/recording.h"
#include "process/titles.h"
#include "sample/accounts.h"
#include "sample/aggregate.h"
#include "sample/frame_text.h"

/* With no --labels, the aggregate's keys are the thread's name and an id,
 * and text shows them as bcc's tool does. */
enum root_style {
    ROOT_LABELS,   /* key=value */
    ROOT_DASHED,   /* "-  name (id)" */
    ROOT_BRACKETS, /* "name [id]" */
    ROOT_TARGET,   /* "target:  name id" */
    ROOT_HIDDEN,
};

struct report_style {
    enum root_style root;
    struct frame_style frames; /* in text */
    const char *count_indent;  /* the same */
    bool delimited;            /* a line between kernel and user frames */
    bool lines;                /* were asked for, and not only kept for the format's sake */
    bool shows_wait;           /* in text, a line for the last key, which is WAIT_KEY */
    bool annotations;          /* "_[k]" after kernel frames */
    bool wide;                 /* a summary shows the titles of processes, so a run has to read them */
    struct allocation_style *allocations; /* see allocations.h */
};

struct report {
    const struct aggregate *aggregate;
    const struct aggregate *exported; /* the same samples with the labels that a store gets; or NULL */
    struct symbolizer *symbolizer;
    const struct process_titles *titles; /* NULL unless the style is wide */
    const struct accounts *accounts;     /* of the time that it covers; they have the type of its samples */
    const char *tool;
    const char *invocation;     /* its command line, without what may be secret; or NULL */
    const struct utsname *host; /* NULL for a recording */
    struct report_style style;
    uint64_t start; /* of the time that it covers, in nanoseconds since 1970 */
    uint64_t end;
    uint64_t origin;           /* the start of the whole recording, if this is a part of one; else 0 */
    const struct report *base; /* to compare it with; or NULL */
    const char *heading;       /* a line that text starts with; or NULL */
    bool is_one_of_many;       /* in its stream */
    struct terminal_size terminal;
};

/* A sample that is printed by itself. */
struct event {
    const struct sample *sample;
    uint64_t time; /* since the run began */
    const struct label_list *labels;
    const struct numbered_stack *stack; /* NULL if none was asked for */
    struct symbolizer *symbolizer;
    struct frame_text_cache *frame_texts; /* lasts from event to event */
};

enum time_column {
    TIME_NONE,
    TIME_OF_DAY,
    TIME_IN_SECONDS,
};

struct event_style {
    uint64_t unix_start; /* when the run began, in nanoseconds */

    /* Text only. */
    enum time_column time;
    bool since_epoch;
    bool cpu;
    bool addresses;
};

/* For a tool whose events have a layout of their own, and a summary after the last. */
struct event_printer {
    void *context;
    struct error *(*append_event)(void *context, const struct event *event, const struct event_style *style,
                                  struct text *text);
    struct error *(*append_summary)(void *context, const struct accounts *accounts, struct text *text);
};

struct format {
    const char *name;
    const char *extensions[3]; /* that choose it in -o FILE; ends with NULL */
    bool takes_header;         /* whether a tool's own lines may stand before the report */
    bool has_all_labels;       /* unless --labels picks some */
    bool has_timeline;         /* it shows the aggregate's ticks */
    bool ending_yields;        /* to --format or -f, where the others' endings prevail */
    bool compares;             /* it can show a report beside its base */
    bool is_whole_file;        /* so one report is all that a file can hold */
    bool is_binary;
    /* Failed writes are left in the stream's error flag. */
    struct error *(*write)(const struct report *report, FILE *stream);

    /* If it can show events one by one: appends one. */
    struct error *(*append_event)(const struct event *event, const struct event_style *style,
                                  struct text *text);

    /* If it can be read back. `start` is the first few KiB, which have been read from `file` already. */
    bool (*recognizes)(struct bytes start);
    struct error *(*read)(FILE *file, struct text *start, struct recording *recording);
};

/* Those that options name. */
extern const struct format text_format, folded_format, json_format, pprof_format, top_format, svg_format,
    html_format, otlp_format;

/* A table of waits by thread. It is no --format, and needs the keys thread_name, tid and pid; if it is wide,
 * then comm and runtime_thread. */
extern const struct format thread_format;

/* A table of waits by thread and waker. The same, with the keys runtime_thread and wait after those. */
extern const struct format waker_format;

/* Threads by stack. The same goes for it, and it also needs the keys wait and runtime_thread. */
extern const struct format dump_format;

/* Appends the line that goes above the events of the text format. */
void text_format_append_titles(const struct event_style *style, bool has_messages, struct text *text);

/* For an event_printer: columns of text, each with a space after it. A long value is escaped, and not cut. */
void text_format_append_time(const struct event *event, const struct event_style *style, struct text *text);
void text_format_append_column(struct text *text, const char *value, size_t width);

/* The same in JSON: opens an event's object with its time and thread; closes it with its labels and stack. */
void json_format_begin_event(const struct event *event, const struct event_style *style, struct text *text);
struct error *json_format_end_event(const struct event *event, struct text *text);

/* Appends them all, as in "text, folded or json". */
void format_list_names(struct text *text);

/* These return NULL if there is none. */
const struct format *format_named(const char *name);
const struct format *format_for_path(const char *path);

/* Whatever no format recognizes is taken for folded text. */
const struct format *format_for_contents(struct bytes start);
