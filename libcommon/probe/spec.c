/*
 * The first word of a probe, which says where it goes. As in bcc, the number of fields decides their meaning:
 *
 *     function    library:function    kind:library:function    t:category:event    u:library:[provider:]name
 */
#include <ctype.h>
#include <errno.h>

#include "probe/lexer.h"

/* A parenthesis opens the signature, unless it follows a dot, as in Go's main.(*Server).Serve. */
static size_t find_end(const char *text, size_t start)
{
    size_t end = start;

    while (text[end] && !isspace((unsigned char)text[end]) && text[end] != '"' &&
           (text[end] != '(' || (end > start && text[end - 1] == '.')))
        end++;
    return end;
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
static struct error *parse_offset(struct probe *probe, struct span *name)
{
    const char *plus = find_last(probe, *name, '+');
    struct span digits;
    char *end;

    if (!plus)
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
        if (spec->library_span.length && probe->text[name->start - 2] == ':')
            return SYNTAX_ERROR(probe, span_between(name->start - 2, name->start),
                                "a name cannot hold '::'; give a C++ function by its mangled name");
    }
    return NULL;
}

/* In Go's names a star is a pointer, and comes after a bracket. */
static struct error *refuse_wildcards(const struct probe *probe, struct span name)
{
    const size_t at = name.start + strcspn(probe->text + name.start, "*?([");

    if (at < span_end(name) && strchr("*?", probe->text[at]))
        return SYNTAX_ERROR(probe, span_between(at, at + 1),
                            "a probe takes one name, not a pattern; --list shows the names that match");
    return NULL;
}

struct error *spec_parse(struct probe *probe, bool is_pattern, size_t *end)
{
    const size_t start = strspn(probe->text, " \t\r\n");
    struct probe_spec *spec = &probe->spec;

    *end = is_pattern ? strlen(probe->text) : find_end(probe->text, start);

    struct span rest = span_between(start, *end), kind, group = {0}, name = rest;
    const char *colon = find_first(probe, rest, ':');
    spec->name_span = name;
    if (colon != find_last(probe, rest, ':')) {
        split(probe, rest, colon, &kind, &rest);
        TRY(parse_kind(probe, kind));
    }
    if (colon)
        TRY(split_fields(probe, rest, &group, &name));
    if (!is_pattern) {
        TRY(parse_offset(probe, &name));
        TRY(refuse_wildcards(probe, name));
    }
    for (size_t position = name.start; position < span_end(name); position++)
        TRY(lexer_refuse_lookalike(probe, position));
    if (!name.length)
        return SYNTAX_ERROR(probe, name, "expected the name of a function or an event");
    TRY(copy_field(probe, spec->library_span, &spec->library));
    TRY(copy_field(probe, group, &spec->group));
    TRY(copy_field(probe, name, &spec->name));
    return copy_field(probe,
                      spec->kind == PROBE_USDT ? span_between(spec->name_span.start, span_end(name)) : name,
                      &spec->title);
}
