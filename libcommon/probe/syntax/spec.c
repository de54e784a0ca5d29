/*
 * The first word of a probe, which says where it goes. As in bcc, the number of fields decides their meaning:
 *
 *     function    library:function    kind:library:function    t:category:event    u:library:[provider:]name
 *
 * A double colon after a library belongs to a C++ or Rust name.
 */
#include <ctype.h>
#include <errno.h>

#include "probe/syntax/demangled_names.h"
#include "probe/syntax/lexer.h"

/* A parenthesis opens the signature, unless it follows a dot, as in Go's main.(*Server).Serve. */
static size_t find_end(const char *text, size_t start)
{
    size_t end = start;

    while (text[end] && !isspace((unsigned char)text[end]) && text[end] != '"' &&
           (text[end] != '(' || (end > start && text[end - 1] == '.')))
        end++;
    return end;
}

static bool is_lone_colon(const char *text, size_t at)
{
    const bool is_in_abi_tag = at >= strlen("[abi") && has_prefix(text + at - strlen("[abi"), "[abi");

    return text[at] == ':' && text[at + 1] != ':' && !(at && text[at - 1] == ':') && !is_in_abi_tag;
}

/* Returns the span of the function, if the spec is a user probe's and has it demangled; or an empty one. */
static struct span find_demangled(const char *text, size_t start)
{
    size_t at = find_end(text, start);

    while (at > start && !is_lone_colon(text, at - 1))
        at--;
    if (at == start || (at > start + 2 && text[start + 1] == ':' && strchr("tu", text[start])))
        return (struct span){0};
    return span_between(at, at + demangled_name_length(text + at));
}

bool pattern_has_clauses(const char *text)
{
    const struct span name = find_demangled(text, 0);
    const char *rest = text + (name.length ? span_end(name) : 0);

    return strstr(rest, " (") || strstr(rest, " \"");
}

/* Cuts `span` in two at the separator that `at` points to. */
static void split(const struct probe *probe, struct span span, const char *at, struct span *left,
                  struct span *right)
{
    const size_t position = (size_t)(at - probe->text);

    *left = span_between(span.start, position);
    *right = span_between(position + 1, span_end(span));
}

static const char *find_first(const struct probe *probe, struct span span, char wanted)
{
    return memchr(probe->text + span.start, wanted, span.length);
}

static const char *find_last(const struct probe *probe, struct span span, char wanted)
{
    return memrchr(probe->text + span.start, wanted, span.length);
}

/* Leaves `field` NULL if the span is empty. */
static struct error *copy_field(struct probe *probe, struct span span, const char **field)
{
    if (span.length)
        TRY_ALLOC(*field = arena_copy(&probe->syntax->arena, probe->text + span.start, span.length));
    return NULL;
}

static struct error *parse_kind(struct probe *probe, struct span span)
{
    static const char letters[] = PROBE_KIND_LETTERS;
    const char *letter = strchr(letters, span.length ? probe->text[span.start] : 'p');

    if (!letter || span.length > 1)
        return SYNTAX_ERROR(probe, span,
                            "unknown kind of probe; use p (entry), r (return), t (tracepoint) or u (USDT)");
    probe->spec.kind = (enum probe_kind)(letter - letters);
    return NULL;
}

/* Takes any +offset off the end of `name`. */
static struct error *parse_offset(struct probe *probe, struct span *name, bool is_demangled)
{
    const char *plus = find_last(probe, *name, '+');
    struct span digits;
    char *end;

    if (!plus || (is_demangled && !isdigit((unsigned char)plus[1])))
        return NULL;
    split(probe, *name, plus, name, &digits);
    errno = 0;

    const bool is_hex = find_first(probe, digits, 'x') || find_first(probe, digits, 'X');
    const uint64_t offset = strtoull(plus + 1, &end, is_hex ? 16 : 10);
    if (!isdigit((unsigned char)plus[1]) || errno || end != probe->text + span_end(digits))
        return SYNTAX_ERROR(probe, digits, "bad offset; write a number of bytes, such as +56 or +0x38");
    /* bcc ignores it on the other kinds. */
    probe->spec.offset = probe->spec.kind == PROBE_ENTRY ? offset : 0;
    return NULL;
}

/* Splits `rest`, which follows the kind and has a colon in it. */
static struct error *split_fields(struct probe *probe, struct span rest, struct span *group,
                                  struct span *name)
{
    struct probe_spec *spec = &probe->spec;

    if (spec->kind == PROBE_TRACEPOINT) {
        spec->name_span = rest;
        split(probe, rest, find_first(probe, rest, ':'), group, name);
        if (!group->length || find_first(probe, *name, ':'))
            return SYNTAX_ERROR(probe, rest, "a tracepoint is written t:CATEGORY:EVENT");
    } else if (spec->kind == PROBE_USDT) {
        split(probe, rest, find_first(probe, rest, ':'), &spec->library_span, name);
        spec->name_span = *name;
        if (find_first(probe, *name, ':'))
            split(probe, *name, find_first(probe, *name, ':'), group, name);
        if (!spec->library_span.length || find_first(probe, *name, ':'))
            return SYNTAX_ERROR(probe, rest, "a USDT probe is written u:LIBRARY:[PROVIDER:]NAME");
    } else {
        split(probe, rest, find_last(probe, rest, ':'), &spec->library_span, name);
        spec->name_span = *name;
    }
    return NULL;
}

/* In Go's names a star is a pointer, and comes after a bracket. */
static struct error *refuse_wildcards(const struct probe *probe, struct span name, bool is_demangled)
{
    const size_t at = name.start + strcspn(probe->text + name.start, is_demangled ? "*?[" : "*?([");

    if (is_demangled ? probe->spec.has_wildcards : at < span_end(name) && strchr("*?", probe->text[at]))
        return SYNTAX_ERROR(probe, span_between(at, at + 1),
                            "a probe takes one name, not a pattern; --list shows the names that match");
    return NULL;
}

/* Takes any @version off the end of `name`. */
static struct error *parse_version(struct probe *probe, struct span *name)
{
    const char *at = find_first(probe, *name, '@');
    if (!at || !probe->spec.library_span.length || probe->spec.kind == PROBE_USDT)
        return NULL;

    const struct span version = span_between((size_t)(at - probe->text), span_end(*name));
    name->length -= version.length;
    if (strspn(at, "@") >= version.length)
        return SYNTAX_ERROR(probe, version, "expected a symbol's version, as `nm -D` prints it");
    return copy_field(probe, version, &probe->spec.version);
}

/* `rest` is the whole spec, or what comes before a demangled name. */
static struct error *parse_fields(struct probe *probe, struct span rest, struct span *group,
                                  struct span *name)
{
    const char *colon = find_first(probe, rest, ':');
    struct span kind;

    probe->spec.name_span = *name = rest;
    if (colon != find_last(probe, rest, ':')) {
        if (colon[1] == ':' && colon > probe->text + rest.start + 1)
            return SYNTAX_ERROR(probe, rest,
                                "a C++ or Rust function goes after its file, as in ./app:shop::add");
        split(probe, rest, colon, &kind, &rest);
        TRY(parse_kind(probe, kind));
    }
    return colon ? split_fields(probe, rest, group, name) : NULL;
}

/* bcc's column has no signature, which is what a C function's parameter list amounts to. */
static struct span title_of(const struct probe *probe, struct span name, bool is_demangled)
{
    const size_t word = strcspn(probe->text + name.start, "(:< ");

    if (probe->spec.kind == PROBE_USDT)
        return span_between(probe->spec.name_span.start, span_end(name));
    if (is_demangled && word && probe->text[name.start + word] == '(' && !find_first(probe, name, ':') &&
        !has_prefix(probe->text + name.start, "operator"))
        return span_between(name.start, name.start + word);
    return name;
}

struct error *spec_parse(struct probe *probe, bool is_pattern, size_t *end)
{
    const size_t start = strspn(probe->text, " \t\r\n");
    const struct span demangled = find_demangled(probe->text, start);
    const bool is_demangled = demangled.length;
    struct probe_spec *spec = &probe->spec;
    struct span group = {0}, name;

    *end = is_pattern     ? strlen(probe->text)
           : is_demangled ? span_end(demangled)
                          : find_end(probe->text, start);
    TRY(parse_fields(probe, span_between(start, is_demangled ? demangled.start : *end), &group, &name));
    if (is_demangled)
        spec->name_span = name = span_between(demangled.start, *end);
    if (!is_pattern)
        TRY(parse_offset(probe, &name, is_demangled));
    for (size_t position = name.start; position < span_end(name); position++)
        TRY(lexer_refuse_lookalike(probe, position));
    TRY(copy_field(probe, title_of(probe, name, is_demangled), &spec->title));
    TRY(parse_version(probe, &name));
    if (!name.length)
        return SYNTAX_ERROR(probe, name, "expected the name of a function or an event");
    TRY(copy_field(probe, spec->library_span, &spec->library));
    TRY(copy_field(probe, group, &spec->group));
    TRY(copy_field(probe, name, &spec->name));
    spec->has_wildcards = is_demangled ? demangled_name_has_wildcards(spec->name)
                                       : strpbrk(spec->name, "*?[") || strpbrk(spec->group ?: "", "*?[");
    /* In a pattern, C++'s global operator* needs its parameters. */
    spec->has_wildcards |= is_pattern && !strcmp(spec->name, "operator*");
    return is_pattern ? NULL : refuse_wildcards(probe, name, is_demangled);
}
