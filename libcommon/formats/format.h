/* The report formats. A new one is a file that defines a `struct format`, and a row in writer.c. */
#pragma once

#include <stdio.h>

#include "formats/frame_text.h"
#include "sample/accounts.h"
#include "sample/aggregate.h"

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
    bool counts_time;          /* values are nanoseconds of waiting, and not numbers of events */
    bool delimited;            /* a line between kernel and user frames */
    bool annotations;          /* "_[k]" after kernel frames */
};

struct report {
    const struct aggregate *aggregate;
    struct symbolizer *symbolizer;
    const struct accounts *accounts; /* of the time that it covers */
    const char *tool;
    uint64_t period; /* the nanoseconds of CPU time that a sample stands for; or 0 */
    struct report_style style;
    uint64_t start; /* of the time that it covers, in nanoseconds since 1970 */
    uint64_t end;
    const char *heading; /* a line that text starts with; or NULL */
};

struct format {
    const char *name;
    const char *extensions[3]; /* that choose it in -o FILE; ends with NULL */
    bool takes_header;         /* whether a tool's own lines may stand before the report */
    bool has_all_labels;       /* unless --labels picks some */
    bool is_binary;            /* so one report is all that a file can hold */
    /* Failed writes are left in the stream's error flag. */
    struct error *(*write)(const struct report *report, FILE *stream);
};

extern const struct format text_format;
extern const struct format folded_format;
extern const struct format json_format;
extern const struct format pprof_format;

/* A table of waits by thread. It is no --format, and needs the keys thread_name, tid and pid. */
extern const struct format thread_format;

/* The writers' names, for messages. */
extern const char writer_names[];

/* These return NULL if there is none. */
const struct format *format_named(const char *name);
const struct format *format_for_path(const char *path);
