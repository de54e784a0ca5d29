/* The part of a run that the stack-counting tools share:
 * gathering stacks, and reporting them after each interval. */
#pragma once

#include "capture/sample_decoder.h"

/* All zeros may be deinitialized. */
struct counting {
    struct gathering gathering;
    uint64_t start; /* of the time that the next report covers */
    uint64_t end;
    uint64_t reported_until;  /* since 1970; kept, because no two conversions of `end` quite agree */
    struct accounts reported; /* a plain copy of the session's, as of the last report */
    bool has_merged;          /* intervals, for a slow reader */

    /* The tool may set this, to bring in what no event has told of yet. `end` is set by then. */
    struct error *(*before_report)(void *context, bool is_last);
    void *context;
};

/* Loads the tool's BPF, with its records to be counted. */
struct error *counting_load(struct counting *counting, struct session *session,
                            struct capture_request request);
void counting_deinit(struct counting *counting);

/* Counts until the run is over, with a report after each interval but the last. `header` is for formats with
 * room for one. */
struct error *counting_run(struct counting *counting, const char *header);

/* Writes the last report, `trailer` as it did the header, and the closing line. */
struct error *counting_finish(struct counting *counting, const char *trailer);
