#include "probe/syntax/probe.h"

#include "probe/syntax/parser.h"

static struct error *parse_values(struct parser *parser)
{
    struct probe_syntax *syntax = parser->probe->syntax;
    const struct format *format = &syntax->format;

    for (size_t i = 0; i < format->count; i++) {
        const bool has_comma = parser_accept(parser, ",");

        if (parser->next->kind == TOKEN_END)
            return SYNTAX_ERROR(parser->probe, format->conversions[i].span,
                                "no value is given for this conversion");
        if (i > 0 && !has_comma)
            return parser_expected(parser, "','");
        TRY(parse_value(parser, &syntax->values[i]));
    }
    if (!parser_accept(parser, ",") && format->count && parser->next->kind != TOKEN_END)
        return parser_expected(parser, "an operator or the end of the probe");
    if (parser->next->kind != TOKEN_END)
        return SYNTAX_ERROR(parser->probe, parser->next->span, "the format has no conversion for this value");
    return NULL;
}

static struct error *parse_clauses(struct parser *parser, size_t spec_end)
{
    struct probe *probe = parser->probe;

    if (probe->text[spec_end] == '(') {
        if (probe->spec.kind == PROBE_TRACEPOINT || probe->spec.kind == PROBE_USDT)
            return SYNTAX_ERROR(
                probe, parser->next->span,
                "only a function takes a signature; a predicate needs a space before its '('");
        TRY(parse_signature(parser));
    }
    if (token_is(parser->next, "("))
        TRY(parse_parenthesized(parser, &probe->syntax->predicate));
    if (parser->next->kind == TOKEN_END)
        return NULL;
    if (parser->next->kind != TOKEN_STRING && probe->syntax->predicate)
        return error_advise(parser_expected(parser, "a format in double quotes"),
                            "one pair of parentheses goes around the whole predicate");
    if (parser->next->kind != TOKEN_STRING)
        return parser_expected(parser, "a predicate in parentheses or a format in double quotes");
    probe->has_format = true;
    TRY(format_parse(probe, parser->next++->span));
    return parse_values(parser);
}

struct error *probe_parse(const char *text, struct parse_options options, struct probe **result)
{
    AUTO(probe) struct probe *probe = calloc(1, sizeof(*probe));
    AUTO_VECTOR struct tokens tokens = {0};
    size_t spec_end;

    TRY_ALLOC(probe);
    TRY_ALLOC(probe->syntax = calloc(1, sizeof(*probe->syntax)));
    probe->text = text;
    probe->syntax->format.tail = "";
    if (strlen(text) > PROBE_MAX_LENGTH)
        return SYNTAX_ERROR(probe, span_between(PROBE_MAX_LENGTH, PROBE_MAX_LENGTH + 1),
                            "a probe is at most %d bytes long", PROBE_MAX_LENGTH);
    TRY(spec_parse(probe, options.is_pattern, &spec_end));
    TRY(lexer_run(probe, spec_end, &tokens));
    probe->is_bare = tokens.count == 1;
    VECTOR_FOR_EACH (token, &tokens)
        probe->mentions_registers |= token_is(token, "ctx");

    struct parser parser = {.probe = probe, .next = tokens.items, .byte_lists = options.byte_lists};
    TRY(parse_clauses(&parser, spec_end));
    *result = TAKE(probe);
    return NULL;
}

void probe_free(struct probe *probe)
{
    if (!probe)
        return;
    if (probe->syntax)
        arena_deinit(&probe->syntax->arena);
    free(probe->syntax);
    free(probe);
}
