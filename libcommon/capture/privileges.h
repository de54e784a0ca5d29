/*
 * What to say about the capabilities that a tracing tool lacks.
 *
 * Only CAP_BPF and CAP_PERFMON are asked for beforehand. Whether others are needed depends on the kernel and
 * on the target, so they are named once something has been refused.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Fails, naming what is missing, unless we may load BPF that traces. */
struct error *privileges_check_tracing(void);

/* Appends a line that names what we lack for reading any process's mappings and files,
 * if we lack anything. */
void privileges_describe_reach(struct text *lines);
