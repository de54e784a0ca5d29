/* The part of a run that the tools with probes share:
 * planning them for the session's targets, and attaching. */
#pragma once

#include "capture/overhead.h"
#include "session/session.h"

/* All zeros may be deinitialized. */
struct probing {
    struct session *session;
    struct user_context context;
    struct plan plan;           /* for the tool to add to */
    bool reads_by_bytecode;     /* the tool may set this if its BPF reads no registers otherwise */
    bool ignores_optimizations; /* and this, if inlined and cloned copies of its functions do not matter */
    struct pid_list command;    /* its pid, if there is one */
    struct probe_links links;
    struct user_sites awaited; /* one in each file whose loading by the command is to be waited for */
    bool is_holding_command;   /* until then */
    bool is_stale;             /* a probed file has been overwritten */
    uint64_t polls;
    struct overhead overhead;
    uint64_t second_began;       /* the cost is judged a second at a time */
    uint64_t cost_before_second; /* the overhead's `busiest` at that time */
    bool has_warned_of_cost;
    struct text findings; /* the warnings that have come up during the run, so that each is given once */
};

struct error *probing_init(struct probing *probing, struct session *session);
void probing_deinit(struct probing *probing);

/* Once the plan is complete: fits the request, and the BPF object that it has opened, to the plan. */
struct error *probing_prepare(struct probing *probing, struct capture_request *request);

/* Once that is loaded, and last before the run starts. */
struct error *probing_attach(struct probing *probing, const struct capture_request *request);
