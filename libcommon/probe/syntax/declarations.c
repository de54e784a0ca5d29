/*
 * Types as a probe spells them, in casts and signatures.
 *
 * C tells a cast from a parenthesis by knowing the typedefs. Those differ from site to site and are not
 * known yet, so here the neighbouring tokens decide.
 */
#include "probe/syntax/parser.h"

static const struct type float_type = {.kind = TYPE_OTHER, .name = "float", .size = 4};
static const struct type double_type = {.kind = TYPE_OTHER, .name = "double", .size = 8};

static const char *const qualifiers[] = {"const", "volatile", "restrict", "__restrict", "__user", NULL};
static const char *const tags[] = {"struct", "union", "enum", NULL};

enum word {
    WORD_SIGNED,
    WORD_UNSIGNED,
    WORD_CHAR,
    WORD_SHORT,
    WORD_INT,
    WORD_LONG,
    WORD_FLOAT,
    WORD_DOUBLE,
    WORD_COUNT
};
static const char *const words[] = {"signed", "unsigned", "char",   "short", "int",
                                    "long",   "float",    "double", NULL};

/* Returns the token's place in `list`, or -1. */
static int index_in(const char *const *list, const struct token *token)
{
    for (int i = 0; list[i]; i++)
        if (token_is(token, list[i]))
            return i;
    return -1;
}

static void skip_qualifiers(struct parser *parser)
{
    while (index_in(qualifiers, parser->next) >= 0)
        parser->next++;
}

static bool can_only_start_operand(const struct token *token)
{
    return token->kind == TOKEN_NAME || token->kind == TOKEN_NUMBER || token_is(token, "(") ||
           token_is(token, "!") || token_is(token, "~");
}

bool opens_type_name(const struct token *open)
{
    if (!token_is(open, "(") || open[1].kind != TOKEN_NAME)
        return false;

    const struct token *name = open + 1, *after = name + 1;
    if (index_in(qualifiers, name) >= 0 || index_in(tags, name) >= 0 || index_in(words, name) >= 0 ||
        type_builtin(name->text))
        return true;
    while (token_is(after, "*") || index_in(qualifiers, after) >= 0)
        after++;
    if (!token_is(after, ")"))
        return false;
    if (after > name + 1 || can_only_start_operand(after + 1))
        return true;
    /* (name)-1 and (name)*p read both ways, so the custom of naming types decides. */
    return name->span.length > 2 && !strcmp(name->text + name->span.length - 2, "_t") &&
           after[1].span.length == 1 && strchr("+-*&", after[1].text[0]);
}

/* Returns the type that is spelled with so many of each word, or NULL. */
static const struct type *type_of_words(const unsigned *counts, unsigned total)
{
    const unsigned signs = counts[WORD_SIGNED] + counts[WORD_UNSIGNED];
    const unsigned sizes = counts[WORD_CHAR] + counts[WORD_SHORT] + !!counts[WORD_LONG];

    if (counts[WORD_FLOAT] || counts[WORD_DOUBLE]) {
        if (total > 1)
            return NULL;
        return counts[WORD_FLOAT] ? &float_type : &double_type;
    }
    if (signs > 1 || sizes > 1 || counts[WORD_LONG] > 2 || counts[WORD_INT] + counts[WORD_CHAR] > 1)
        return NULL;
    return type_integer(counts[WORD_CHAR]    ? 1
                        : counts[WORD_SHORT] ? 2
                        : counts[WORD_LONG]  ? 8
                                             : 4,
                        !counts[WORD_UNSIGNED]);
}

static struct error *parse_words(struct parser *parser, struct type_name *result)
{
    const struct token *first = parser->next;
    unsigned counts[WORD_COUNT] = {0}, total = 0;

    for (int word; (word = index_in(words, parser->next)) >= 0; total++) {
        counts[word]++;
        parser->next++;
        skip_qualifiers(parser);
    }
    result->builtin = type_of_words(counts, total);
    if (!result->builtin)
        return SYNTAX_ERROR(parser->probe, parser_span_from(parser, first),
                            "these words make no type that a probe knows");
    return NULL;
}

static struct error *parse_named_type(struct parser *parser, struct type_name *result)
{
    static const enum type_tag meanings[] = {TAG_STRUCT, TAG_UNION, TAG_ENUM};
    const int tag = index_in(tags, parser->next);

    if (tag >= 0) {
        result->tag = meanings[tag];
        parser->next++;
    }
    if (parser->next->kind != TOKEN_NAME)
        return parser_expected(parser, "the name of a type");
    result->name = parser->next++->text;
    result->builtin = tag < 0 ? type_builtin(result->name) : NULL;
    return NULL;
}

struct error *parse_type_name(struct parser *parser, struct type_name *result)
{
    *result = (struct type_name){.tag = TAG_TYPEDEF};
    skip_qualifiers(parser);

    const struct token *first = parser->next;
    TRY(index_in(words, first) >= 0 ? parse_words(parser, result) : parse_named_type(parser, result));
    result->span = parser_span_from(parser, first);
    for (skip_qualifiers(parser); parser_accept(parser, "*"); skip_qualifiers(parser))
        result->stars++;
    return NULL;
}

static struct error *parse_parameter(struct parser *parser, struct probe_syntax *syntax)
{
    if (syntax->parameter_count == VM_MAX_ARGUMENTS)
        return SYNTAX_ERROR(parser->probe, parser->next->span, "a signature takes at most %d parameters",
                            VM_MAX_ARGUMENTS);

    struct parameter *parameter = &syntax->parameters[syntax->parameter_count++];
    TRY(parse_type_name(parser, &parameter->type_name));
    parameter->name = parser->next->kind == TOKEN_NAME ? parser->next++->text : "";
    for (const struct parameter *earlier = syntax->parameters; earlier < parameter; earlier++)
        if (*parameter->name && !strcmp(earlier->name, parameter->name))
            return SYNTAX_ERROR(parser->probe, parser->next[-1].span, "two parameters are named %s",
                                parameter->name);
    if (!parser_accept(parser, "["))
        return NULL;
    /* An array is passed as a pointer. */
    parameter->type_name.stars++;
    parser->next += parser->next->kind == TOKEN_NUMBER;
    return parser_accept(parser, "]") ? NULL : parser_expected(parser, "']'");
}

struct error *parse_signature(struct parser *parser)
{
    struct probe_syntax *syntax = parser->probe->syntax;
    const struct token *open = parser->next++;

    if (token_is(parser->next, "void") && token_is(parser->next + 1, ")"))
        parser->next++;
    if (!token_is(parser->next, ")")) {
        do {
            if (parser_accept(parser, "..."))
                break;
            TRY(parse_parameter(parser, syntax));
        } while (parser_accept(parser, ","));
    }
    if (!parser_accept(parser, ")"))
        return error_advise(parser_expected(parser, "',' or ')' in the signature"),
                            "a predicate needs a space before its '('");
    syntax->signature_span = parser_span_from(parser, open);
    return NULL;
}
