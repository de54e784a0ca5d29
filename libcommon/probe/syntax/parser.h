/* Recursive descent over a probe's tokens: parser.c reads expressions, and declarations.c types. */
#pragma once

#include "probe/syntax/lexer.h"

struct parser {
    struct probe *probe;
    const struct token *next; /* never moves past TOKEN_END */
    uint32_t nesting;
    bool byte_lists;
};

/* A literal keeps its quotes, so it cannot pass for a keyword or for punctuation. */
static inline bool token_is(const struct token *token, const char *text)
{
    return !strcmp(token->text, text);
}

/* Takes the next token if it is `text`. */
static inline bool parser_accept(struct parser *parser, const char *text)
{
    if (!token_is(parser->next, text))
        return false;
    parser->next++;
    return true;
}

/* The span from `first` to the last token that was taken. */
static inline struct span parser_span_from(const struct parser *parser, const struct token *first)
{
    return span_between(first->span.start, span_end(parser->next[-1].span));
}

/* Blames the next token for not being `what`. */
NEW_ERROR struct error *parser_expected(const struct parser *parser, const char *what);

/* Reads an expression that ends at a comma. */
struct error *parse_value(struct parser *parser, const struct node **result);

/* Reads an expression in parentheses. */
struct error *parse_parenthesized(struct parser *parser, const struct node **result);

/* Whether the parenthesis at `open` holds a type, not an expression. */
bool opens_type_name(const struct token *open);

struct error *parse_type_name(struct parser *parser, struct type_name *result);

/* Reads a list of parameters, with its parentheses, into the probe. */
struct error *parse_signature(struct parser *parser);
