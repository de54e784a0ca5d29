/* The formats of reports. libcommon/README.md has the recipe for another. */
#pragma once

#include <stdio.h>

#include "formats/recording.h"
#include "sample/accounts.h"
#include "sample/aggregate.h"
#include "sample/frame_text.h"

/* With no --labels, the aggregate's keys are the thread's name and an id,
 * and text shows them as bcc's tool does. */
enum root_style {
    ROOT_LABELS,   /* key=value */
    ROOT_DASHED,   /* "-  name (id)" */
    ROOT_BRACKETS, /* "name [id]" */
    ROOT_HIDDEN,
};

struct report_style {
    enum root_style root;
    struct frame_style frames; /* in text */
    const char *count_indent;  /* the same */
    bool delimited;            /* a line between kernel and user frames */
    bool annotations;          /* "_[k]" after kernel frames */
};

struct report {
    const struct aggregate *aggregate;
    struct symbolizer *symbolizer;
    const struct accounts *accounts; /* of the time that it covers; they have the type of its samples */
    const char *tool;
    struct report_style style;
    uint64_t start; /* of the time that it covers, in nanoseconds since 1970 */
    uint64_t end;
    const char *heading; /* a line that text starts with; or NULL */
};

/* A sample that is printed by itself. */
struct event {
    const struct sample *sample;
    uint64_t time; /* since the run began */
    const struct label_list *labels;
    const struct numbered_stack *stack; /* NULL if none was asked for */
    struct symbolizer *symbolizer;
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

struct format {
    const char *name;
    const char *extensions[3]; /* that choose it in -o FILE; ends with NULL */
    bool takes_header;         /* whether a tool's own lines may stand before the report */
    bool has_all_labels;       /* unless --labels picks some */
    bool is_binary;            /* so one report is all that a file can hold */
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
extern const struct format text_format, folded_format, json_format, pprof_format;

/* A table of waits by thread. It is no --format, and needs the keys thread_name, tid and pid. */
extern const struct format thread_format;

/* Appends the line that goes above the events of the text format. */
void text_format_append_titles(const struct event_style *style, bool has_messages, struct text *text);

/* Appends "text, folded, json or pprof". */
void format_list_names(struct text *text);

/* These return NULL if there is none. */
const struct format *format_named(const char *name);
const struct format *format_for_path(const char *path);

/* Whatever no format recognizes is taken for folded text. */
const struct format *format_for_contents(struct bytes start);
