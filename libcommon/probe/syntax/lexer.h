/* Splits what follows a probe's spec into C's tokens. */
#pragma once

#include "probe/syntax/ast.h"

enum token_kind {
    TOKEN_END,
    TOKEN_NAME,   /* a keyword too, and $pid */
    TOKEN_NUMBER, /* a character constant too */
    TOKEN_STRING,
    TOKEN_PUNCTUATION,
};

struct token {
    enum token_kind kind;
    struct span span;
    const char *text; /* as typed */
    uint64_t number;
    const struct type *number_type;
    struct bytes string; /* with its escapes undone, and a NUL after it */
};

NAMED_VECTOR(tokens, struct token);

/* Appends the tokens from `position` on, and then TOKEN_END. Their text is in the probe's arena. */
struct error *lexer_run(struct probe *probe, size_t position, struct tokens *tokens);

/* Reads one character of a literal, which may be an escape, and moves `position` past it. */
struct error *lexer_character(const struct probe *probe, size_t *position, char *character);

/* Fails if the character at `position` is a word processor's form of a space, a quote or a minus. */
struct error *lexer_refuse_lookalike(const struct probe *probe, size_t position);
