/* A session of a tool whose BPF includes bpf/sched/wait_programs.h. */
#pragma once

#include "capture/wait_hooks.h"
#include "session/session.h"

/* Start with WAITING(), adjust `request`, call waiting_load(), attach any other programs, and call
 * waiting_run(). */
struct waiting {
    struct session *session;
    struct capture_request request;
    struct wait_settings *settings;
    struct wait_window *window;
    struct wait_hooks hooks;
    struct event_source source; /* the tool's own, if any; its before_report follows the sweep */
};

#define WAITING(its_session, bpf)                                    \
    ((struct waiting){.session = (its_session),                      \
                      .request = wait_request(CAPTURE_REQUEST(bpf)), \
                      .settings = &(bpf)->rodata->wait_settings,     \
                      .window = &(bpf)->data->window})

/* Returns `request` with the sample type of waits. */
struct capture_request wait_request(struct capture_request request);

struct error *waiting_load(struct waiting *waiting, sink_opener *open_sink);

/* As session_run(). */
struct error *waiting_run(struct waiting *waiting, const char *header);
void waiting_deinit(struct waiting *waiting);

/* Appends the targets as bcc's offcputime names them, and the rest of a header. */
void describe_waiters(const struct options *options, struct text *header);
