/* Expressions: C's, less those that assign or call. */
#include "probe/syntax/parser.h"

#include <ctype.h>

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

static parse_function parse_unary, parse_expression;

struct error *parser_expected(const struct parser *parser, const char *what)
{
    return SYNTAX_ERROR(parser->probe, parser->next->span, "expected %s%s", what,
                        parser->next->kind == TOKEN_END ? ", but the probe ends" : "");
}

static struct error *expect(struct parser *parser, const char *text)
{
    const char quoted[] = {'\'', *text, '\'', '\0'};

    return parser_accept(parser, text) ? NULL : parser_expected(parser, quoted);
}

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

/* Keeps a node that began at `first` and has just ended. */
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

struct error *parse_parenthesized(struct parser *parser, const struct node **result)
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

struct error *parse_value(struct parser *parser, const struct node **result)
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
