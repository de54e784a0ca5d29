/* Names the file for each interval. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/*
 * Replaces `path` with what strftime() makes of `pattern` for a time since 1970, in nanoseconds. If that file
 * exists, "-2" or a higher number goes before its ending, so that no earlier report is lost.
 */
struct error *rotation_name(const char *pattern, uint64_t time, struct text *path);
