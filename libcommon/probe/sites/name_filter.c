#include "probe/sites/name_filter.h"

#include <fnmatch.h>
#include <stdio.h>

#include "probe/syntax/demangled_names.h"
#include "probe/syntax/words.h"
#include "symbols/demangle.h"

enum {
    RUST_HASH_DIGITS = 16,
};

bool symbol_is_mangled(const char *symbol)
{
    return has_prefix(symbol, "_Z") || has_prefix(symbol, "_R");
}

static enum clone_kind kind_of_suffix(const char *suffix)
{
    static const struct {
        const char *start;
        enum clone_kind kind;
    } suffixes[] = {
        {".llvm.", CLONE_RENAMED},
        {".lto_priv.", CLONE_RENAMED},
        {".__uniq.", CLONE_RENAMED},
        {".isra.", CLONE_SPECIALIZED},
        {".constprop.", CLONE_SPECIALIZED},
        {".specialized.", CLONE_SPECIALIZED},
        {".part.", CLONE_PART},
        {".cold.", CLONE_COLD},
    };

    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
        if (has_prefix(suffix, suffixes[i].start) &&
            isdigit((unsigned char)suffix[strlen(suffixes[i].start)]))
            return suffixes[i].kind;
    return strcmp(suffix, ".cold") != 0 ? CLONE_NONE : CLONE_COLD;
}

/* Suffixes can be stacked, as in f.part.0.isra.0. */
enum clone_kind clone_kind_of(const char *symbol, size_t *stem_length)
{
    enum clone_kind kind = CLONE_NONE;

    *stem_length = strlen(symbol);
    for (const char *dot = strchr(symbol, '.'); dot; dot = strchr(dot + 1, '.')) {
        const enum clone_kind here = kind_of_suffix(dot);

        if (here && !kind)
            *stem_length = (size_t)(dot - symbol);
        kind = MAX(kind, here);
    }
    return kind;
}

/* Returns the length of a name without its parameter list. Go's receivers are in brackets too. */
static size_t length_without_parameters(const char *name)
{
    const char *open = strchr(name, '(');

    return open && open > name && open[-1] != '.' ? (size_t)(open - name) : strlen(name);
}

static bool has_symbol(const void *context, const char *symbol)
{
    const char *wanted = context;
    if (*symbol != *wanted)
        return false;

    const size_t length = length_without_parameters(wanted);
    size_t stem_length;

    return !strncmp(symbol, wanted, length) && !strstr(wanted + length, "::") &&
           (!symbol[length] || (clone_kind_of(symbol, &stem_length) && stem_length == length));
}

struct name_filter symbol_filter(const char *name)
{
    return (struct name_filter){has_symbol, name};
}

/* Returns the length of `wanted` without a "::h0123456789abcdef" that `symbol` has too. */
static size_t length_without_hash(const char *symbol, const char *wanted)
{
    const size_t length = strlen(wanted), hash_length = strlen("::h") + RUST_HASH_DIGITS;
    char mangled[32];

    if (length <= hash_length || !has_prefix(wanted + length - hash_length, "::h"))
        return length;
    snprintf(mangled, sizeof(mangled), "17h%sE", wanted + length - RUST_HASH_DIGITS);
    return strstr(symbol, mangled) ? length - hash_length : length;
}

/* Such as "non-virtual thunk to f()", whose calls f would count again, or "TLS wrapper function for x". */
static bool is_thunk(const char *symbol)
{
    return has_prefix(symbol, "_ZT") || has_prefix(symbol, "_ZGT");
}

/* Saves demangling most symbols: the word before the first bracket is in the mangled name too. */
static bool may_demangle_to(const char *symbol, const char *wanted)
{
    const char *end = wanted + strcspn(wanted, "(<[ "), *word = end;

    while (word > wanted && is_word_character(word[-1]))
        word--;
    /* Operators, built-in types and some of the standard library have abbreviations. */
    return has_prefix(wanted, "std::") || strchr(wanted, ' ') || strstr(wanted, "operator") ||
           memmem(symbol, strlen(symbol), word, (size_t)(end - word));
}

static bool has_demangled_name(const void *context, const char *symbol)
{
    SCOPED(arena) struct arena arena = {0};
    size_t stem_length = strlen(symbol);

    if (!symbol_is_mangled(symbol) || !may_demangle_to(symbol, context))
        return false;
    if (!strstr(context, " [clone "))
        clone_kind_of(symbol, &stem_length);

    const char *stem = arena_copy(&arena, symbol, stem_length);
    const char *wanted = arena_copy(&arena, context, length_without_hash(symbol, context));
    if (!stem || !wanted)
        return false;

    const char *name = demangle(stem, &arena);
    return is_thunk(symbol) ? !strcmp(name, wanted) : demangled_name_matches(name, wanted);
}

struct name_filter demangled_filter(const char *name)
{
    return (struct name_filter){has_demangled_name, name};
}

static bool passes_demangled(const void *context, const char *symbol)
{
    SCOPED(arena) struct arena arena = {0};
    const struct name_filter *filter = context;
    const char *name = demangle(symbol, &arena);
    if (name == symbol || is_thunk(symbol))
        return false;

    const struct bytes part = demangled_name_bare(name);
    const char *bare = arena_copy(&arena, part.data, part.size);
    return name_passes(*filter, (const char *)part.data) || (bare && name_passes(*filter, bare));
}

struct name_filter demangling_filter(const struct name_filter *filter)
{
    return (struct name_filter){passes_demangled, filter};
}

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
