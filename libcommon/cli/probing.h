/* The part of a run that the tools with probes share:
 * planning them for the session's targets, and attaching. */
#pragma once

#include "capture/probe_links.h"
#include "cli/session.h"

/* All zeros may be deinitialized. */
struct probing {
    struct session *session;
    struct user_context context;
    struct plan plan; /* for the tool to add to */
    struct probe_links links;
};

struct error *probing_init(struct probing *probing, struct session *session);
void probing_deinit(struct probing *probing);

/* Once the plan is complete: fits the request, and the BPF object that it has opened, to the plan. */
struct error *probing_prepare(struct probing *probing, struct capture_request *request);

/* Once that is loaded. */
struct error *probing_attach(struct probing *probing, const struct capture_request *request);
