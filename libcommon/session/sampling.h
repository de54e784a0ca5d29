/* The run of a tool that counts samples. */
#pragma once

#include "session/session.h"

/* Loads the opened BPF object of `request`, samples with its `program` until the run ends, and reports. */
struct error *sampling_run(struct session *session, struct capture_request request,
                           const struct bpf_program *program);
