#include "probe/syntax/demangled_names.h"

#include "probe/syntax/words.h"

#define ANONYMOUS_NAMESPACE "(anonymous namespace)"

/* Returns the end of the "operator<<", "operator()" or the like at `at` in the name `start`; or else `at`. */
static const char *skip_operator(const char *start, const char *at)
{
    /* Each comes before those that it starts with. */
    static const char *const signs[] = {"()", "[]", "\"\" ", "<=>",    "<<=",       ">>=", "->*", "<<",
                                        ">>", "<=", ">=",    "->",     "++",        "+=",  "*=",  "<",
                                        ">",  "+",  "*",     " new[]", " delete[]", " "};

    if (!has_prefix(at, "operator") || (at > start && is_word_character(at[-1])))
        return at;
    /* A conversion is always a member, so this is a C function with that name. */
    if (at == start && has_prefix(at, "operator ") && !is_word_character(at[strlen("operator ")]))
        return at;
    for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
        if (has_prefix(at + strlen("operator"), signs[i]))
            return at + strlen("operator") + strlen(signs[i]);
    return at;
}

/* Returns the end of the "decltype (...)" at `at`, in which < and > need not pair up; or else `at`. */
static const char *skip_decltype(const char *at)
{
    size_t depth = 0;

    if (!has_prefix(at, "decltype (") && !has_prefix(at, "decltype("))
        return at;
    for (const char *end = at; *end; end++) {
        depth += *end == '(';
        if (*end == ')' && !--depth)
            return end + 1;
    }
    return at;
}

/* Returns the end of the <...>, (...), [...] or {...} that starts `text`, or NULL if it has none. */
static const char *skip_group(const char *text)
{
    size_t depth = 0;

    for (const char *at = text; *at; at++) {
        at = skip_decltype(skip_operator(text, at));
        if (!*at)
            break;
        if (strchr("<([{", *at))
            depth++;
        else if (strchr(">)]}", *at) && !(*at == '>' && at[-1] == '-') && !--depth)
            return at + 1;
    }
    return NULL;
}

/* Returns the end of the group, decltype or character at `at`; or NULL, for a group that has no end. */
static const char *skip_one(const char *at)
{
    return strchr("<([{", *at) ? skip_group(at) : MAX(skip_decltype(at), at + 1);
}

/* Returns the end of the template arguments or the ABI tag at `at`; or else `at`. */
static const char *skip_optional_part(const char *at)
{
    const char *group = at + (has_prefix(at, "::<") ? strlen("::") : *at == ' ' && at[1] == '<');

    return *group == '<' || has_prefix(group, "[abi:") ? skip_group(group) ?: at : at;
}

/* Whether `rest` is nothing, or a parameter list and its qualifiers. A local name can follow one too. */
static bool ends_name(const char *rest)
{
    const char *end = *rest == '(' ? skip_group(rest) : NULL;

    return !*rest || (end && !strstr(end, "::"));
}

static bool matches_from(const char *start, const char *wanted)
{
    const char *name = start;

    while (*wanted || !ends_name(name)) {
        const size_t operator_length = (size_t)(skip_operator(start, name) - name);
        const size_t part_length = (size_t)(skip_optional_part(name) - name);
        const size_t length = operator_length ?: part_length ?: 1;

        if (*name && !strncmp(name, wanted, length))
            wanted += length;
        else if (!part_length || name == start)
            return false;
        name += length;
    }
    return true;
}

/* A function template's name has its return type in front. */
bool demangled_name_matches(const char *name, const char *wanted)
{
    if (matches_from(name, wanted))
        return true;
    for (const char *at = name; at && *at && skip_operator(name, at) == at;) {
        if (*at == ' ' && matches_from(at + 1, wanted))
            return true;
        at = skip_one(at);
    }
    return false;
}

/* A space outside all brackets ends a return type, unless it is an operator's or follows a parameter list. */
struct bytes demangled_name_bare(const char *name)
{
    const char *start = name, *at = name;
    bool may_be_in_type = true;

    for (const char *next; *at && !(at > start && *at == '(' && ends_name(at)); at = next) {
        next = skip_operator(name, at);
        may_be_in_type &= next == at && !(*at == '(' && at > start && !has_prefix(at, ANONYMOUS_NAMESPACE));
        if (next == at)
            next = skip_one(at) ?: at + 1;
        if (*at == ' ' && may_be_in_type)
            start = next;
    }
    return (struct bytes){(const uint8_t *)start, (size_t)(at - start)};
}

/* Whether a parenthesis has nothing but types, unlike a signature or a predicate that lacks its space. */
static bool lists_types(const char *open, const char *end)
{
    static const char keywords[] =
        "const,volatile,restrict,char,short,int,long,double,__int128,_Complex,namespace,noexcept";

    for (const char *at = open + 1; at < end; at++) {
        const char *word = at;

        while (is_word_character(*at))
            at++;
        if (strchr("=!$\"", *at))
            return false;
        if (at > word && strchr(" *", word[-1]) && !strchr(",(", word[-2]) &&
            strchr(",)[", at[strspn(at, " ")]) && !word_is_in(keywords, word, (size_t)(at - word)))
            return false;
    }
    return end[-1] == ')';
}

/* Whether the text before `end` has something that no name in C or Go has. */
static bool is_demangled(const char *text, const char *end)
{
    for (const char *at = text; at < end; at++)
        if (has_prefix(at, "::") || has_prefix(at, "[abi:") || *at == '<' || skip_operator(text, at) != at ||
            (*at == '(' && (at == text || at[-1] != '.')))
            return true;
    return false;
}

/* Whether `open` starts bcc's signature although it names no parameter: in f+4(int), or f(int)(arg1 > 0). */
static bool is_plain_signature(const char *text, const char *open, const char *end)
{
    return open > text && open[-1] != '.' && (*end == '(' || memchr(text, '+', (size_t)(open - text))) &&
           !is_demangled(text, open);
}

size_t demangled_name_length(const char *text)
{
    const char *end = text;
    bool has_parameters = false, has_declarator = false;

    for (const char *at = text, *next; *at && *at != '"'; at = next) {
        next = skip_operator(text, at);
        if (next == at && !(next = skip_one(at)))
            break;
        if (*at == '(' && is_plain_signature(text, at, next))
            return 0;
        /* As in "operator void (T::*)()() const". */
        if (*at == '(' && at > end && *next == '(' && has_prefix(next - 2, "*)") && lists_types(at, next)) {
            has_declarator = true;
        } else if (*at == '(' && !has_prefix(next, "::")) {
            if (at > end || (has_parameters && !has_declarator) || !lists_types(at, next))
                break;
            has_parameters = at == text || at[-1] != '.';
        }
        if (has_prefix(at, "::"))
            has_parameters = false;
        if (!isspace((unsigned char)*at))
            end = next;
    }
    return is_demangled(text, end) ? (size_t)(end - text) : 0;
}

bool demangled_name_has_wildcards(const char *name)
{
    for (const char *at = name, *next; at && *at; at = next) {
        const bool opens_tag = has_prefix(at, "[abi:") || has_prefix(at, "[clone ");

        next = skip_operator(name, at);
        if (next != at && next[-1] == ' ') /* a conversion, perhaps to a pointer */
            return false;
        if (next != at)
            continue;
        if (!opens_tag && strchr("*?[", *at) && at[strspn(at, "*&")] != ' ')
            return true;
        next = skip_one(at);
    }
    return false;
}
