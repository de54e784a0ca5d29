/* The part of a run that prints each event of a probe as it comes: from records, through filters, to text. */
#pragma once

#include "base/memory.h"
#include "formats/event_writer.h"
#include "formats/paragraphs.h"
#include "probe/plan.h"
#include "session/session.h"

struct stream_options {
    event_writer *writer;
    struct event_style style;
    uint32_t string_size;
    const char *name_part;    /* that the thread's name must have; or NULL */
    const char *message_part; /* the same for the message */
    uint64_t max_events;      /* 0 for no limit */
    bool aggregate;           /* equal events are counted, and printed at the end */
};

/* All zeros may be deinitialized. */
struct streaming {
    struct session *session;
    const struct plan *plan;
    struct stream_options options;
    struct probe_settings cells;

    const struct event_header *header; /* of the event in hand */
    uint64_t latest;
    struct text message;
    struct message_values values;
    struct text text;
    struct label_list labels;
    struct frame_numbers numbers;
    struct paragraphs counts;
    struct memory_budget budget; /* of those */
};

/* Loads the tool's BPF, whose `settings` it fills in, with its records to be printed. */
struct error *streaming_load(struct streaming *streaming, struct session *session, const struct plan *plan,
                             const struct stream_options *options, struct capture_request request,
                             struct probe_settings *settings);
void streaming_deinit(struct streaming *streaming);

/* Prints events until the run is over, and then the closing line. */
struct error *streaming_run(struct streaming *streaming);
