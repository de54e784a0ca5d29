/* Warnings about a uprobe that can be attached, but may miss calls, count too many, or harm the program. */
#pragma once

#include "probe/sites/attachment.h"

/* Appends a line, escaped, unless `warnings` has it. */
void warn_once(struct text *warnings, const char *format, ...) PRINTF_LIKE(2);

/* Appends a line for each such thing, unless `warnings` has it. There must be at least one site. */
void user_warnings_add(struct text *warnings, const struct probe_spec *spec, const struct user_sites *sites,
                       struct absence absence);

/* Whether its code has exceptions, panics or coroutines. */
bool object_leaves_calls_midway(const struct object *object);

/* Call it twice: large files are left until `after_run`, so that they do not hold up the start. */
struct error *optimizations_warn(struct locator *locator, const struct attachments *sites, bool after_run,
                                 struct text *warnings);
