/* Filters of names: by wildcards or a regular expression, and by the other names that a symbol goes by. */
#pragma once

#include <regex.h>

#include "base/error.h"

/* All zeros passes every name. */
struct name_filter {
    bool (*matches)(const void *context, const char *name);
    const void *context;
};

static inline bool name_passes(struct name_filter filter, const char *name)
{
    return !filter.matches || filter.matches(filter.context, name);
}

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

/* What the suffix of a symbol says that the compiler made of a function. */
enum clone_kind {
    CLONE_NONE,
    CLONE_RENAMED,     /* f.llvm.1, f.lto_priv.0: the function itself */
    CLONE_SPECIALIZED, /* f.isra.0, f.constprop.0: takes some of its calls, with other arguments */
    CLONE_PART,        /* f.part.0: what is left once its start has been inlined; f calls this too */
    CLONE_COLD,        /* f.cold: a rare path, which is jumped to */
};

/* Also sets `stem_length` to that of the function's own name. */
enum clone_kind clone_kind_of(const char *symbol, size_t *stem_length);

bool symbol_is_mangled(const char *symbol);

/* Passes the symbol `name` and its clones. A parameter list is ignored, since such a symbol has none. */
struct name_filter symbol_filter(const char *name);

/* Passes the C++ and Rust symbols and clones that demangled_name_matches(). `name` may have Rust's hash. */
struct name_filter demangled_filter(const char *name);

/* Passes the symbols whose demangled names, less the return type and with or without parameters, pass
 * `filter`, which must outlive the result. */
struct name_filter demangling_filter(const struct name_filter *filter);
