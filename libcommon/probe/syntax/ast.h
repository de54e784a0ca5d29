/* What follows a probe's spec, parsed. No name in it has been looked up yet. */
#pragma once

#include "base/reader.h"
#include "bpf/abi/bytecode.h"
#include "probe/syntax/probe.h"
#include "probe/types/type.h"

enum {
    SYNTAX_MAX_HEIGHT = 256, /* of an expression's tree, which bounds the compiler's recursion */
    FORMAT_MAX_WIDTH = 4096, /* and precision */
};

struct type_name {
    const struct type *builtin; /* else `tag` and `name` say what to look up */
    enum type_tag tag;
    const char *name;
    uint32_t stars;
    struct span span; /* without the stars */
};

enum operator_class {
    OPERATOR_ARITHMETIC,
    OPERATOR_SHIFT,
    OPERATOR_COMPARISON,
    OPERATOR_LOGICAL, /* its opcode is the jump that skips the right side */
};

struct binary_operator {
    const char *text;
    int precedence;
    enum operator_class class;
    enum vm_opcode if_unsigned;
    enum vm_opcode if_signed;
    bool swaps; /* a > b is b < a */
};

enum node_kind {
    NODE_NUMBER,
    NODE_NAME,
    NODE_UNARY,
    NODE_DEREFERENCE,
    NODE_ADDRESS,
    NODE_CAST,
    NODE_SIZEOF, /* of its operand or, if it has none, of `type_name` */
    NODE_DOT,
    NODE_ARROW,
    NODE_INDEX,
    NODE_BINARY,
    NODE_CONDITIONAL,
    NODE_COMMA,
    NODE_STRCMP,
};

struct node {
    enum node_kind kind;
    struct span span;  /* all of it */
    struct span focus; /* what an error points at: its operator, or its member's name */
    uint32_t height;
    const struct node *operands[3];

    uint64_t number;
    const struct type *number_type;
    const char *name; /* also a member's */
    bool is_user;     /* name@user */
    char unary;       /* + - ~ ! */
    const struct binary_operator *binary;
    struct type_name type_name;
    struct bytes literal; /* STRCMP's */
};

struct parameter {
    struct type_name type_name;
    const char *name; /* "" if it has none */
};

/* One conversion of a format, with the text before it. */
struct conversion {
    const char *before;
    struct span span;
    char letter;
    uint32_t bits; /* of the value that are printed */
    uint32_t width;
    int precision;                                   /* -1 if none was given */
    bool left, zeros, plus, space, alternative_form; /* the flags - 0 + space # */
};

struct format {
    struct conversion conversions[VM_MAX_VALUES];
    size_t count;
    const char *tail;
};

struct probe_syntax {
    struct span signature_span; /* empty if there is no signature */
    struct parameter parameters[VM_MAX_ARGUMENTS];
    size_t parameter_count;
    const struct node *predicate; /* or NULL */
    struct format format;
    const struct node *values[VM_MAX_VALUES]; /* one for each conversion */
    struct arena arena;
};

static inline struct span span_between(size_t start, size_t end)
{
    return (struct span){(uint32_t)start, (uint32_t)(end - start)};
}

static inline uint32_t span_end(struct span span)
{
    return span.start + span.length;
}

/* A usage error with a caret under `span`. */
#define SYNTAX_ERROR(probe, span, ...) probe_blame(probe, span, error_usage(__VA_ARGS__))

/* Fills in probe->spec, and sets `end` to where the spec ends. */
struct error *spec_parse(struct probe *probe, bool is_pattern, size_t *end);

/* Fills in the format from the string literal at `span`. */
struct error *format_parse(struct probe *probe, struct span span);
