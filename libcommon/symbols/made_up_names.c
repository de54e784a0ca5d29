#include "symbols/made_up_names.h"

#include <string.h>

#define GLIBC_ALIAS_PREFIX "__GI_"

/* Returns what follows `prefix`, or NULL if `name` starts otherwise. */
static const char *after(const char *name, const char *prefix)
{
    const size_t length = strlen(prefix);

    return strncmp(name, prefix, length) != 0 ? NULL : name + length;
}

bool is_glibc_alias(const char *name)
{
    return after(name, GLIBC_ALIAS_PREFIX);
}

bool is_split_off_part(const char *part, const char *function)
{
    const char *suffix = after(after(part, GLIBC_ALIAS_PREFIX) ?: part, function);

    return suffix && (after(suffix, ".part.") || after(suffix, " [clone .part."));
}
