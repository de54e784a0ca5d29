/* What flows from capture, or from a file, through the pipeline to a sink. */
#pragma once

#include "base/clock.h"
#include "labels/labels.h"
#include "unwind/stack.h"

#define NANOSECONDS "nanoseconds"

enum counter_kind {
    COUNTS_NOTHING,
    COUNTS_LOSS,   /* in the unit of the values: what is in no report. It is added to what was seen too. */
    COUNTS_UNSEEN, /* events that are known to have happened, though BPF did not see them */
    COUNTS_SHARE,  /* in the unit of the values, and shown as a share of what was seen */
    COUNTS_NOTE,   /* any other number */
};

/* One that BPF adds to with count_own(), or user space with pipeline_count(). */
struct tool_counter {
    enum counter_kind kind;
    const char *name; /* in JSON, for a loss or unseen events; neighbours of the latter may share one */
    const char
        *text; /* for a loss, what would mend it; else its part of the closing line, with {} for the amount */
};

/* What a tool's samples are. No sink or format knows more of the tool than this. */
struct sample_type {
    const char *events; /* in a plural that adds an s: "samples", "waits" */
    const char
        *measure;     /* of each event, as pprof calls it: "cpu", "off_cpu"; NULL if they are only counted */
    const char *unit; /* of that: NANOSECONDS, which text shows as microseconds, or any other plural */
    uint64_t period;  /* if not 0, each event stands for so much, and values count the events */
    bool has_state;   /* the label of that name */

    struct tool_counter counters[MAX_TOOL_COUNTERS]; /* unused ones are all zeros */
    const char *full_buffer_hint;                    /* these two if the tool has its own */
    const char *full_table_hint;
};

/* Whether values are amounts of the unit, and not numbers of events. */
static inline bool sample_type_is_weighted(const struct sample_type *type)
{
    return type->measure && !type->period;
}

static inline bool sample_type_is_time(const struct sample_type *type)
{
    return sample_type_is_weighted(type) && !strcmp(type->unit, NANOSECONDS);
}

/* Returns a value as text shows it, and the unit of that. */
static inline uint64_t shown_value(const struct sample_type *type, uint64_t value)
{
    return sample_type_is_time(type) ? to_microseconds(value) : value;
}

static inline const char *shown_unit(const struct sample_type *type)
{
    return sample_type_is_time(type) ? "us" : type->unit;
}

struct message_values;

/* One event, or several that are alike. What it points to lasts only as long as the call that it is given to.
 */
struct sample {
    struct event_labels labels;
    const struct stack *stack; /* NULL if none was asked for */
    struct weight weight;
    struct time_span span; /* of one from a file, since 1970; zeros if that does not say */

    /* What a sink that prints each event shows of it. Any may be NULL. */
    const char *probe;
    const char *function;
    const char *message; /* safe to print */
    const struct message_values *values;
    uint32_t counters; /* a bit for each tool counter that goes up if it passes the filter */
};
