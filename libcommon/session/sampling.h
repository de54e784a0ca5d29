/* The run of a tool that counts samples. */
#pragma once

#include "session/session.h"

/* Loads the opened BPF object of `request`, samples with its `program` until the run ends, and reports.
 * `stride` is its `sampling_stride`. */
struct error *sampling_run(struct session *session, struct capture_request request, uint32_t *stride,
                           const struct bpf_program *program);
