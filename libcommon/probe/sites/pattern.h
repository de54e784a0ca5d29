/* Matches names against wildcards or a regular expression. */
#pragma once

#include <regex.h>

#include "base/error.h"

struct name_filter {
    bool (*matches)(const void *context, const char *name);
    const void *context;
};

/* All zeros matches nothing. */
struct pattern {
    const char *wildcards;
    bool is_regex;
    regex_t regex;
};

/* As in bcc, a regular expression is tied to the start of the name, and not to its end. */
struct error *pattern_init(struct pattern *pattern, const char *text, bool is_regex);
void pattern_deinit(struct pattern *pattern);

/* `pattern` must outlive the filter. */
struct name_filter pattern_filter(const struct pattern *pattern);
