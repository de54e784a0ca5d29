/* The part of a run that the tools that time calls share: what to time, and the records of calls. */
#pragma once

#include "bpf/abi/timed_calls.h"
#include "session/probing.h"

/* What the command line names. */
struct timed_functions {
    const char *patterns[PLAN_MAX_PROBES];
    size_t count;
    bool is_regex;
    bool is_between; /* there are two, and they are any probes */
};

struct error *timed_functions_add(struct timed_functions *functions, const char *pattern);

/* Once all are added. */
struct error *timed_functions_check(const struct timed_functions *functions, const char *tool);

/* All zeros may be deinitialized. */
struct timing {
    struct probing probing;
    struct call_section call; /* of the sample in hand */
};

/* In place of probing_init() and probing_prepare(). The timing must not move. */
struct error *timing_prepare(struct timing *timing, struct session *session,
                             const struct timed_functions *functions, struct capture_request *request);
void timing_deinit(struct timing *timing);
