/* The line with which a report in text starts, in bcc's words. */
#pragma once

#include "session/options.h"

/* Appends the end of a header: " by user + kernel stack", any `remark`, and for how long. */
void describe_run(const struct options *options, const char *remark, struct text *header);

/* Appends who is traced, as in "PID [1, 2]". */
void describe_target(const struct target_spec *target, struct text *text);
