#include "probe/sites/pattern.h"

#include <fnmatch.h>
#include <string.h>

struct error *pattern_init(struct pattern *pattern, const char *text, bool is_regex)
{
    const int code = is_regex ? regcomp(&pattern->regex, text, REG_EXTENDED) : 0;
    char reason[128];

    if (code) {
        regerror(code, &pattern->regex, reason, sizeof(reason));
        return error_usage("bad regular expression '%s': %s; see regex(7)", text, reason);
    }
    pattern->is_regex = is_regex;
    pattern->wildcards = text;
    return NULL;
}

void pattern_deinit(struct pattern *pattern)
{
    if (pattern->is_regex)
        regfree(&pattern->regex);
}

static bool matches(const void *context, const char *name)
{
    const struct pattern *pattern = context;
    regmatch_t match;

    if (pattern->is_regex)
        return !regexec(&pattern->regex, name, 1, &match, 0) && match.rm_so == 0;
    /* The brackets of a generic Go function are part of its name. */
    return pattern->wildcards && (!fnmatch(pattern->wildcards, name, 0) || !strcmp(pattern->wildcards, name));
}

struct name_filter pattern_filter(const struct pattern *pattern)
{
    return (struct name_filter){.matches = matches, .context = pattern};
}
