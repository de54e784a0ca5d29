/* The report formats. A new one is a file that defines a `struct writer`, and a row in writer.c. */
#pragma once

#include <stdio.h>

#include "formats/frame_text.h"
#include "sample/summary.h"
#include "sample/tally.h"

/* With no --labels, the tally's keys are the thread's name and an id,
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
    const struct tally *tally;
    struct symbolizer *symbolizer;
    const struct summary *summary; /* of the time that it covers */
    const char *tool;
    uint64_t period; /* the nanoseconds of CPU time that a sample stands for; or 0 */
    struct report_style style;
    uint64_t start; /* of the time that it covers, in nanoseconds since 1970 */
    uint64_t end;
    const char *heading; /* a line that text starts with; or NULL */
};

struct writer {
    const char *name;
    const char *extensions[3]; /* that choose it in -o FILE; ends with NULL */
    bool takes_header;         /* whether a tool's own lines may stand before the report */
    bool has_all_labels;       /* unless --labels picks some */
    bool is_binary;            /* so one report is all that a file can hold */
    /* Failed writes are left in the stream's error flag. */
    struct error *(*write)(const struct report *report, FILE *stream);
};

extern const struct writer text_writer;
extern const struct writer folded_writer;
extern const struct writer json_writer;
extern const struct writer pprof_writer;

/* A table of waits by thread. It is no --format, and needs the keys thread_name, tid and pid. */
extern const struct writer thread_writer;

/* The writers' names, for messages. */
extern const char writer_names[];

/* These return NULL if there is none. */
const struct writer *writer_named(const char *name);
const struct writer *writer_for_path(const char *path);
