/* Brings each weight, from a record or from one of BPF's cells,
 * together with its stack and labels in a tally. */
#pragma once

#include "capture/count_cells.h"
#include "capture/kept_events.h"
#include "sample/tally.h"
#include "session/session.h"

/* All zeros may be deinitialized. */
struct gathering {
    struct session *session;

    struct tally *tally;

    struct count_cells *cells; /* NULL if BPF counts nothing itself */
    uint64_t collected_at;
    struct walk_rules steps;
    struct kept_events kept;
};

/* Loads the tool's BPF, with its records to be gathered. */
struct error *gathering_load(struct gathering *gathering, struct session *session,
                             struct capture_request request);
void gathering_deinit(struct gathering *gathering);

/* Brings the tally up to date with what BPF has counted. */
struct error *gathering_collect(struct gathering *gathering);

/* Empties the tally, and lets go of all that only it needed. */
struct error *gathering_restart(struct gathering *gathering);
