/* The formats of events that are printed one by one. */
#pragma once

#include "labels/labels.h"
#include "probe/message.h"
#include "sample/numbered_stack.h"

struct event {
    const struct event_header *header;
    uint64_t time; /* since the run began */
    const struct probe *probe;
    const struct message_values *values;
    const char *message; /* safe to print */
    const struct label_list *labels;
    const struct numbered_stack *stack; /* NULL if none was asked for */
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
    bool has_messages;
};

/* Appends the titles of bcc's columns. */
void event_text_header(const struct event_style *style, struct text *text);

typedef struct error *event_writer(const struct event *event, const struct event_style *style,
                                   struct symbolizer *symbolizer, struct text *text);

/* These append an event: in bcc's columns with a line for each frame, or as one line of JSON. */
event_writer event_text, event_json;
