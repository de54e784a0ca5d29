/* The part of a run that the stack-counting tools share: from records, through a tally, to the report. */
#pragma once

#include "cli/session.h"

struct counting {
    struct session *session;
    struct key_list keys;
    struct tally *tally;
};

/* Loads the tool's BPF, with its records to be counted. Call counting_deinit() whether this succeeds or not.
 */
struct error *counting_load(struct counting *counting, struct session *session,
                            struct capture_request request);
void counting_deinit(struct counting *counting);

/* Counts until the run is over, with a report after each interval but the last. `header` is for formats with
 * room for one. */
struct error *counting_run(struct counting *counting, const char *header);

/* Writes the last report, `trailer` as it did the header, and the closing line. */
struct error *counting_finish(struct counting *counting, const char *trailer);
