/* The user-space half of bpf/lib/allocations.h: fills each report with the allocations outstanding then. */
#pragma once

#include "session/session.h"

struct outstanding {
    struct session *session;
    const struct bpf_object *bpf;
    uint64_t least_age;   /* in nanoseconds; younger ones are filtered out */
    bool ages_after_exit; /* that holds even once the targets have ended */
    struct text *listing; /* gets a line for each allocation; or NULL */
    struct event_source inner;
    uint64_t swept_at;
    size_t stacks_in_use; /* of the saved ones, then */
};

/* Last before the run starts. It wraps the session's source, and must not move afterwards. */
void outstanding_attach(struct outstanding *outstanding);
