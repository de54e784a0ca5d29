/* The part of a run that the tools with probes share:
 * planning them for the session's targets, and attaching. */
#pragma once

#include "capture/probe_links.h"
#include "session/session.h"

/* All zeros may be deinitialized. */
struct probing {
    struct session *session;
    struct user_context context;
    struct plan plan; /* for the tool to add to */
    struct probe_links links;
    struct user_sites awaited; /* one in each file whose loading by the command is to be waited for */
    bool is_holding_command;   /* until then */
    bool is_stale;             /* a probed file has been overwritten */
    uint64_t polls;
    struct text findings; /* the warnings that have come up during the run, so that each is given once */
};

struct error *probing_init(struct probing *probing, struct session *session);
void probing_deinit(struct probing *probing);

/* Once the plan is complete: fits the request, and the BPF object that it has opened, to the plan. */
struct error *probing_prepare(struct probing *probing, struct capture_request *request);

/* Once that is loaded, and last before the run starts. */
struct error *probing_attach(struct probing *probing, const struct capture_request *request);
