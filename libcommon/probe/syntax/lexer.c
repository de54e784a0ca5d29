#include "probe/syntax/lexer.h"

#include "probe/syntax/words.h"

/* Longer ones come first. Those that assign are known only to be refused. */
static const char *const assignments[] = {
    "<<=", ">>=", "++", "--", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^="};
static const char *const long_punctuation[] = {"...", "->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"};
static const char short_punctuation[] = "()[].,?:+-*/%&|^~!<>@";

/* Returns 16 for what is no digit in any base. */
static unsigned digit_value(char digit)
{
    const int lower = tolower((unsigned char)digit);

    if (!isxdigit(lower))
        return 16;
    return (unsigned)(isdigit(lower) ? lower - '0' : lower - 'a' + 10);
}

static size_t word_length(const char *text)
{
    size_t length = 0;

    while (is_word_character(text[length]))
        length++;
    return length;
}

struct error *lexer_character(const struct probe *probe, size_t *position, char *character)
{
    static const char letters[] = "abefnrtv\\'\"?", meanings[] = "\a\b\033\f\n\r\t\v\\'\"?";
    const char *text = probe->text;
    const size_t start = (*position)++;

    *character = text[start];
    if (*character != '\\')
        return NULL;

    const char *letter = memchr(letters, text[*position], sizeof(letters) - 1);
    if (letter) {
        *character = meanings[letter - letters];
        ++*position;
        return NULL;
    }

    /* Unlike C's, \x takes at most two digits, so that "\x00abc" means what it seems to. */
    const bool is_hex = text[*position] == 'x';
    const unsigned base = is_hex ? 16 : 8, most = is_hex ? 2 : 3;
    unsigned value = 0, digits = 0;
    for (*position += is_hex; digits < most && digit_value(text[*position]) < base; digits++)
        value = value * base + digit_value(text[(*position)++]);
    if (!digits || value > UINT8_MAX)
        return SYNTAX_ERROR(probe, span_between(start, MAX(*position, start + 2)),
                            "bad escape; a backslash itself is written \\\\");
    *character = (char)value;
    return NULL;
}

static struct error *lex_quoted(struct probe *probe, size_t start, struct token *token)
{
    const char quote = probe->text[start];
    char bytes[PROBE_MAX_LENGTH];
    size_t position = start + 1, size = 0;

    while (probe->text[position] != quote) {
        if (!probe->text[position])
            return SYNTAX_ERROR(probe, span_between(start, position), "the closing %c is missing", quote);
        TRY(lexer_character(probe, &position, &bytes[size++]));
    }
    token->span = span_between(start, position + 1);
    if (quote == '"') {
        token->kind = TOKEN_STRING;
        token->string.size = size;
        TRY_ALLOC(token->string.data = arena_copy(&probe->syntax->arena, bytes, size));
        return NULL;
    }
    if (size != 1)
        return SYNTAX_ERROR(probe, token->span,
                            "a character constant holds one byte; a string takes double quotes");
    token->kind = TOKEN_NUMBER;
    token->number = (uint64_t)(int64_t)(signed char)bytes[0];
    token->number_type = type_integer(sizeof(int), true);
    return NULL;
}

/* The first of int, unsigned, long and unsigned long that holds it and that its spelling allows. */
static const struct type *literal_type(uint64_t value, bool is_decimal, bool is_unsigned, bool is_long)
{
    if (!is_long && !is_unsigned && value <= INT32_MAX)
        return type_integer(4, true);
    if (!is_long && (is_unsigned || !is_decimal) && value <= UINT32_MAX)
        return type_integer(4, false);
    return type_integer(8, !is_unsigned && value <= INT64_MAX);
}

static unsigned take_base(const char **next)
{
    if (**next != '0')
        return 10;

    const int letter = tolower((unsigned char)(*next)[1]);
    const unsigned base = letter == 'x' ? 16 : letter == 'b' ? 2 : 0;
    if (!base || digit_value((*next)[2]) >= base)
        return 8;
    *next += 2;
    return base;
}

static struct error *lex_number(const struct probe *probe, size_t start, struct token *token)
{
    static const char *const suffixes[] = {"", "u", "l", "ul", "lu", "ll", "ull", "llu"};
    const char *next = probe->text + start, *end = next + word_length(next);
    const unsigned base = take_base(&next);

    token->kind = TOKEN_NUMBER;
    token->span = span_between(start, (size_t)(end - probe->text));
    if (*end == '.')
        return SYNTAX_ERROR(probe, token->span, "a probe cannot compute with floating point");
    for (; digit_value(*next) < base; next++)
        if (__builtin_mul_overflow(token->number, base, &token->number) ||
            __builtin_add_overflow(token->number, digit_value(*next), &token->number))
            return SYNTAX_ERROR(probe, token->span, "this number does not fit in 64 bits");
    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
        const char *suffix = suffixes[i];

        if (next + strlen(suffix) == end && !strncasecmp(next, suffix, strlen(suffix))) {
            token->number_type =
                literal_type(token->number, base == 10, strchr(suffix, 'u'), strchr(suffix, 'l'));
            return NULL;
        }
    }
    return SYNTAX_ERROR(probe, token->span, "bad number");
}

/* Returns the length of the first of `choices` that `text` starts with, or 0. */
static size_t match_any(const char *text, const char *const *choices, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (has_prefix(text, choices[i]))
            return strlen(choices[i]);
    return 0;
}

struct error *lexer_refuse_lookalike(const struct probe *probe, size_t position)
{
    static const struct {
        uint32_t first, last;
        const char *meant;
    } lookalikes[] = {{0xa0, 0xa0, "space"},     {0x2000, 0x200a, "space"}, {0x202f, 0x202f, "space"},
                      {0x2018, 0x201f, "quote"}, {0x2010, 0x2015, "-"},     {0x2212, 0x2212, "-"}};
    const char *text = probe->text + position;
    uint32_t code_point = 0;
    const size_t length = utf8_decode((const uint8_t *)text, strnlen(text, sizeof(code_point)), &code_point);

    for (size_t i = 0; length && i < ARRAY_SIZE(lookalikes); i++)
        if (code_point >= lookalikes[i].first && code_point <= lookalikes[i].last)
            return SYNTAX_ERROR(probe, span_between(position, position + length),
                                "this is U+%04X; type a plain %s", code_point, lookalikes[i].meant);
    return NULL;
}

static struct error *lex_punctuation(const struct probe *probe, size_t start, struct token *token)
{
    const char *text = probe->text + start;
    size_t length = match_any(text, assignments, ARRAY_SIZE(assignments));
    uint32_t code_point;

    if (length)
        return SYNTAX_ERROR(probe, span_between(start, start + length), "a probe cannot change a value");
    length = match_any(text, long_punctuation, ARRAY_SIZE(long_punctuation));
    token->kind = TOKEN_PUNCTUATION;
    token->span = span_between(start, start + MAX(length, 1));
    if (length || strchr(short_punctuation, *text))
        return NULL;
    if (*text == '=')
        return SYNTAX_ERROR(probe, token->span, "a probe cannot change a value; did you mean ==?");
    TRY(lexer_refuse_lookalike(probe, start));
    length = utf8_decode((const uint8_t *)text, strlen(text), &code_point);
    return SYNTAX_ERROR(probe, span_between(start, start + MAX(length, 1)), "unexpected character");
}

static struct error *lex_token(struct probe *probe, size_t start, struct token *token)
{
    const char *text = probe->text + start;

    if (isdigit((unsigned char)*text))
        return lex_number(probe, start, token);
    if (*text == '"' || *text == '\'')
        return lex_quoted(probe, start, token);
    if (*text != '$' && !word_length(text))
        return lex_punctuation(probe, start, token);
    token->kind = TOKEN_NAME;
    token->span = span_between(start, start + 1 + word_length(text + 1));
    return NULL;
}

struct error *lexer_run(struct probe *probe, size_t position, struct tokens *tokens)
{
    struct token token;

    do {
        while (isspace((unsigned char)probe->text[position]))
            position++;
        token = (struct token){.kind = TOKEN_END, .span = span_between(position, position)};
        if (probe->text[position])
            TRY(lex_token(probe, position, &token));
        TRY_ALLOC(token.text = arena_copy(&probe->syntax->arena, probe->text + position, token.span.length));
        TRY_ALLOC(VECTOR_PUSH(tokens, token));
        position = span_end(token.span);
    } while (token.kind != TOKEN_END);
    return NULL;
}
