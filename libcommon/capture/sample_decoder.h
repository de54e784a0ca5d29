/* Brings each weight, from a record or from one of BPF's cells,
 * together with its stack and labels in an aggregate. */
#pragma once

#include "capture/count_slots.h"
#include "capture/saved_events.h"
#include "sample/aggregate.h"
#include "session/session.h"

/* All zeros may be deinitialized. */
struct gathering {
    struct session *session;

    struct aggregate *aggregate;

    struct count_slots *cells; /* NULL if BPF counts nothing itself */
    uint64_t collected_at;
    struct walk_rules steps;
    struct kept_events kept;
};

/* Loads the tool's BPF, with its records to be gathered. */
struct error *gathering_load(struct gathering *gathering, struct session *session,
                             struct capture_request request);
void gathering_deinit(struct gathering *gathering);

/* Brings the aggregate up to date with what BPF has counted. */
struct error *gathering_collect(struct gathering *gathering);

/* Empties the aggregate, and lets go of all that only it needed. */
struct error *gathering_restart(struct gathering *gathering);
