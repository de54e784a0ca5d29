/* Lists of shell patterns, for tables of function names. */
#pragma once

#include <fnmatch.h>
#include <stdbool.h>
#include <stddef.h>

#define PATTERNS(...) ((const char *const[]){__VA_ARGS__, NULL})

static inline bool name_matches_any(const char *name, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns;
}
