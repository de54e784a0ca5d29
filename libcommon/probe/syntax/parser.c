/* Recursive descent over a probe's tokens. Expressions are C's, less those that assign or call. */
#include "probe/syntax/probe.h"

#include <ctype.h>

#include "probe/syntax/lexer.h"

struct parser {
    struct probe *probe;
    const struct token *next; /* never moves past TOKEN_END */
    uint32_t nesting;
    bool byte_lists;
};

/* A literal keeps its quotes, so it cannot pass for a keyword or for punctuation. */
static bool token_is(const struct token *token, const char *text)
{
    return !strcmp(token->text, text);
}

/* Takes the next token if it is `text`. */
static bool parser_accept(struct parser *parser, const char *text)
{
    if (!token_is(parser->next, text))
        return false;
    parser->next++;
    return true;
}

/* The span from `first` to the last token that was taken. */
static struct span parser_span_from(const struct parser *parser, const struct token *first)
{
    return span_between(first->span.start, span_end(parser->next[-1].span));
}

/* Returns the error that the next token is not `what`. */
static struct error *parser_expected(const struct parser *parser, const char *what)
{
    return SYNTAX_ERROR(parser->probe, parser->next->span, "expected %s%s", what,
                        parser->next->kind == TOKEN_END ? ", but the probe ends" : "");
}

static struct error *expect(struct parser *parser, const char *text)
{
    const char quoted[] = {'\'', *text, '\'', '\0'};

    return parser_accept(parser, text) ? NULL : parser_expected(parser, quoted);
}

static const struct type float_type = {.kind = TYPE_OTHER, .name = "float", .size = 4};
static const struct type double_type = {.kind = TYPE_OTHER, .name = "double", .size = 8};

static const char *const qualifiers[] = {"const", "volatile", "restrict", "__restrict", "__user", NULL};
static const char *const tags[] = {"struct", "union", "enum", NULL}; /* in the order of enum type_tag */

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

/* Returns the token's index in `list`, or -1. */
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

/*
 * Whether the parenthesis at `open` holds a type, not an expression. C tells them apart by knowing the
 * typedefs. Those differ from site to site and are not known yet, so here the neighbouring tokens decide.
 */
static bool opens_type_name(const struct token *open)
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
    /* (name)-1 and (name)*p read both ways, so a name that ends in _t is taken for a type. */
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

static struct error *parse_type_name(struct parser *parser, struct type_name *result)
{
    *result = (struct type_name){.tag = TAG_TYPEDEF};
    skip_qualifiers(parser);

    const struct token *first = parser->next;
    const int tag = index_in(tags, first);
    if (index_in(words, first) >= 0) {
        TRY(parse_words(parser, result));
    } else {
        parser->next += tag >= 0;
        if (parser->next->kind != TOKEN_NAME)
            return parser_expected(parser, "the name of a type");
        result->name = parser->next++->text;
        result->builtin = tag < 0 ? type_builtin(result->name) : NULL;
        result->tag = tag < 0 ? TAG_TYPEDEF : (enum type_tag)(TAG_STRUCT + tag);
    }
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
    return expect(parser, "]");
}

/* Reads a list of parameters, with its parentheses, into the probe. */
static struct error *parse_signature(struct parser *parser)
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

/* clang-format off */
static const struct binary_operator binary_operators[] = {
    {"*",  10, OPERATOR_ARITHMETIC, OP_MULTIPLY,             OP_MULTIPLY,           false},
    {"/",  10, OPERATOR_ARITHMETIC, OP_DIVIDE_UNSIGNED,      OP_DIVIDE_SIGNED,      false},
    {"%",  10, OPERATOR_ARITHMETIC, OP_REMAINDER_UNSIGNED,   OP_REMAINDER_SIGNED,   false},
    {"+",  9,  OPERATOR_ARITHMETIC, OP_ADD,                  OP_ADD,                false},
    {"-",  9,  OPERATOR_ARITHMETIC, OP_SUBTRACT,             OP_SUBTRACT,           false},
    {"<<", 8,  OPERATOR_SHIFT,      OP_SHIFT_LEFT,           OP_SHIFT_LEFT,         false},
    {">>", 8,  OPERATOR_SHIFT,      OP_SHIFT_RIGHT_UNSIGNED, OP_SHIFT_RIGHT_SIGNED, false},
    {"<",  7,  OPERATOR_COMPARISON, OP_LESS_UNSIGNED,        OP_LESS_SIGNED,        false},
    {"<=", 7,  OPERATOR_COMPARISON, OP_AT_MOST_UNSIGNED,     OP_AT_MOST_SIGNED,     false},
    {">",  7,  OPERATOR_COMPARISON, OP_LESS_UNSIGNED,        OP_LESS_SIGNED,        true},
    {">=", 7,  OPERATOR_COMPARISON, OP_AT_MOST_UNSIGNED,     OP_AT_MOST_SIGNED,     true},
    {"==", 6,  OPERATOR_COMPARISON, OP_EQUAL,                OP_EQUAL,              false},
    {"!=", 6,  OPERATOR_COMPARISON, OP_NOT_EQUAL,            OP_NOT_EQUAL,          false},
    {"&",  5,  OPERATOR_ARITHMETIC, OP_AND,                  OP_AND,                false},
    {"^",  4,  OPERATOR_ARITHMETIC, OP_XOR,                  OP_XOR,                false},
    {"|",  3,  OPERATOR_ARITHMETIC, OP_OR,                   OP_OR,                 false},
    {"&&", 2,  OPERATOR_LOGICAL,    OP_JUMP_IF_ZERO,         OP_JUMP_IF_ZERO,       false},
    {"||", 1,  OPERATOR_LOGICAL,    OP_JUMP_IF_NONZERO,      OP_JUMP_IF_NONZERO,    false},
};
/* clang-format on */

typedef struct error *parse_function(struct parser *parser, const struct node **result);

static parse_function parse_unary, parse_value, parse_expression;

/* Every cycle of calls in the parser passes through here. */
static struct error *parse_nested(struct parser *parser, parse_function *parse, const struct node **result)
{
    if (parser->nesting == PROBE_MAX_NESTING)
        return SYNTAX_ERROR(parser->probe, parser->next[-1].span, "an expression nests at most %d deep",
                            PROBE_MAX_NESTING);
    parser->nesting++;
    TRY(parse(parser, result));
    parser->nesting--;
    return NULL;
}

/* Copies into the arena a node that began at `first` and has just ended. */
static struct error *finish(struct parser *parser, const struct token *first, struct node *node,
                            const struct node **result)
{
    node->span = parser_span_from(parser, first);
    for (size_t i = 0; i < ARRAY_SIZE(node->operands) && node->operands[i]; i++)
        node->height = MAX(node->height, node->operands[i]->height + 1);
    if (node->height > SYNTAX_MAX_HEIGHT)
        return SYNTAX_ERROR(parser->probe, node->focus, "an expression chains at most %d operators",
                            SYNTAX_MAX_HEIGHT);
    TRY_ALLOC(*result = arena_copy(&parser->probe->syntax->arena, node, sizeof(*node)));
    return NULL;
}

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t");
}

/* Turns "{0x6c, 0}" into its bytes. */
static struct error *parse_byte_list(struct parser *parser, const struct token *token, struct bytes *result)
{
    const char *next = skip_spaces((const char *)token->string.data);
    uint8_t *bytes = arena_alloc(&parser->probe->syntax->arena, token->string.size);

    TRY_ALLOC(bytes);
    *result = (struct bytes){bytes, 0};
    for (char separator = '{'; *next == separator && isdigit((unsigned char)*skip_spaces(next + 1));
         separator = ',') {
        char *end;
        const unsigned long value = strtoul(next + 1, &end, 0);

        if (value > UINT8_MAX)
            break;
        bytes[result->size++] = (uint8_t)value;
        next = skip_spaces(end);
    }
    if (!result->size || *next != '}' || *skip_spaces(next + 1))
        return SYNTAX_ERROR(parser->probe, token->span,
                            "with -B, STRCMP takes a list of bytes, such as \"{0x6c, 0x00}\"");
    return NULL;
}

static struct error *parse_strcmp(struct parser *parser, struct node *node)
{
    TRY(expect(parser, "("));
    if (parser->next->kind != TOKEN_STRING || !parser->next->string.size)
        return parser_expected(parser, "a string that is not empty, as in STRCMP(\"text\", arg1)");
    node->kind = NODE_STRCMP;
    node->focus = parser->next->span;
    node->literal = parser->next->string;
    if (parser->byte_lists)
        TRY(parse_byte_list(parser, parser->next, &node->literal));
    parser->next++;
    TRY(expect(parser, ","));
    TRY(parse_nested(parser, parse_value, &node->operands[0]));
    return expect(parser, ")");
}

static struct error *parse_name(struct parser *parser, struct node *node)
{
    node->kind = NODE_NAME;
    node->name = parser->next++->text;
    if (token_is(parser->next, "("))
        return SYNTAX_ERROR(parser->probe, node->focus, "a probe cannot call a function; it has only STRCMP");
    node->is_user = parser_accept(parser, "@");
    if (node->is_user && !parser_accept(parser, "user"))
        return parser_expected(parser, "'user' after '@'");
    return NULL;
}

/* Reads an expression in parentheses. */
static struct error *parse_parenthesized(struct parser *parser, const struct node **result)
{
    TRY(expect(parser, "("));
    TRY(parse_nested(parser, parse_expression, result));
    return expect(parser, ")");
}

static struct error *parse_primary(struct parser *parser, const struct node **result)
{
    const struct token *first = parser->next;
    struct node node = {.focus = first->span};

    if (token_is(first, "("))
        return parse_parenthesized(parser, result);
    if (first->kind == TOKEN_STRING)
        return SYNTAX_ERROR(parser->probe, first->span,
                            "a string is not a value; to compare one, write STRCMP(\"text\", arg1)");
    if (parser_accept(parser, "STRCMP")) {
        TRY(parse_strcmp(parser, &node));
    } else if (first->kind == TOKEN_NAME) {
        TRY(parse_name(parser, &node));
    } else if (first->kind == TOKEN_NUMBER) {
        node.kind = NODE_NUMBER;
        node.number = first->number;
        node.number_type = first->number_type;
        parser->next++;
    } else {
        return parser_expected(parser, "a value");
    }
    return finish(parser, first, &node, result);
}

static struct error *parse_postfix(struct parser *parser, const struct node **result)
{
    const struct token *first = parser->next;

    TRY(parse_primary(parser, result));
    for (;;) {
        const struct token *token = parser->next;
        struct node node = {.focus = token->span, .operands = {*result}};

        if (parser_accept(parser, "[")) {
            node.kind = NODE_INDEX;
            TRY(parse_nested(parser, parse_expression, &node.operands[1]));
            TRY(expect(parser, "]"));
        } else if (parser_accept(parser, ".") || parser_accept(parser, "->")) {
            if (parser->next->kind != TOKEN_NAME)
                return parser_expected(parser, "the name of a member");
            node.kind = token_is(token, ".") ? NODE_DOT : NODE_ARROW;
            node.focus = parser->next->span;
            node.name = parser->next++->text;
        } else {
            return NULL;
        }
        TRY(finish(parser, first, &node, result));
    }
}

static struct error *parse_type_in_parentheses(struct parser *parser, struct type_name *result)
{
    parser->next++;
    TRY(parse_type_name(parser, result));
    return expect(parser, ")");
}

static struct error *parse_unary(struct parser *parser, const struct node **result)
{
    const struct token *first = parser->next;
    struct node node = {.focus = first->span};

    if (parser_accept(parser, "sizeof")) {
        node.kind = NODE_SIZEOF;
        if (opens_type_name(parser->next)) {
            TRY(parse_type_in_parentheses(parser, &node.type_name));
            return finish(parser, first, &node, result);
        }
    } else if (opens_type_name(first)) {
        node.kind = NODE_CAST;
        TRY(parse_type_in_parentheses(parser, &node.type_name));
    } else if (parser_accept(parser, "*")) {
        node.kind = NODE_DEREFERENCE;
    } else if (parser_accept(parser, "&")) {
        node.kind = NODE_ADDRESS;
    } else if (first->span.length == 1 && strchr("+-~!", first->text[0])) {
        node.kind = NODE_UNARY;
        node.unary = parser->next++->text[0];
    } else {
        return parse_postfix(parser, result);
    }
    TRY(parse_nested(parser, parse_unary, &node.operands[0]));
    return finish(parser, first, &node, result);
}

static const struct binary_operator *find_operator(const struct token *token)
{
    for (size_t i = 0; i < ARRAY_SIZE(binary_operators); i++)
        if (token_is(token, binary_operators[i].text))
            return &binary_operators[i];
    return NULL;
}

/* Takes the operators that bind more tightly than `precedence`, which rises with each call to itself. */
static struct error *parse_binary(struct parser *parser, int precedence, const struct node **result)
{
    const struct token *first = parser->next;
    const struct binary_operator *binary;

    TRY(parse_unary(parser, result));
    while ((binary = find_operator(parser->next)) && binary->precedence > precedence) {
        struct node node = {
            .kind = NODE_BINARY, .focus = parser->next->span, .binary = binary, .operands = {*result}};

        parser->next++;
        TRY(parse_binary(parser, binary->precedence, &node.operands[1]));
        TRY(finish(parser, first, &node, result));
    }
    return NULL;
}

/* Reads an expression that ends at a comma. */
static struct error *parse_value(struct parser *parser, const struct node **result)
{
    const struct token *first = parser->next;

    TRY(parse_binary(parser, 0, result));

    struct node node = {.kind = NODE_CONDITIONAL, .focus = parser->next->span, .operands = {*result}};
    if (!parser_accept(parser, "?"))
        return NULL;
    TRY(parse_nested(parser, parse_expression, &node.operands[1]));
    TRY(expect(parser, ":"));
    TRY(parse_nested(parser, parse_value, &node.operands[2]));
    return finish(parser, first, &node, result);
}

static struct error *parse_expression(struct parser *parser, const struct node **result)
{
    const struct token *first = parser->next;

    TRY(parse_value(parser, result));
    while (parser_accept(parser, ",")) {
        struct node node = {.kind = NODE_COMMA, .focus = parser->next[-1].span, .operands = {*result}};

        TRY(parse_value(parser, &node.operands[1]));
        TRY(finish(parser, first, &node, result));
    }
    return NULL;
}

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
    for (const struct token *token = tokens.items; token->kind != TOKEN_END; token++)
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
