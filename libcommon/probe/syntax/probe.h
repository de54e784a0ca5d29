/*
 * One probe as the user typed it:
 *
 *     spec [ "(" signature ")" ] [ "(" predicate ")" ] [ '"' format '"' [ "," ] expression, ... ]
 *
 * Parsing needs neither the kernel nor the target. Names and types are checked when it is compiled.
 */
#pragma once

#include "base/error.h"

enum {
    PROBE_MAX_LENGTH = 4096,
    PROBE_MAX_NESTING = 32,
};

enum probe_kind {
    PROBE_ENTRY,
    PROBE_RETURN,
    PROBE_TRACEPOINT,
    PROBE_USDT,
};

/* The letter that starts a spec of each kind, in that order. */
#define PROBE_KIND_LETTERS "prtu"

/* A range of the probe's text. */
struct span {
    uint32_t start;
    uint32_t length;
};

/* Where a probe goes. */
struct probe_spec {
    enum probe_kind kind;
    const char *library; /* NULL for the kernel */
    const char *group;   /* a tracepoint's category, or a USDT provider; else NULL */
    const char *name;
    const char *version; /* of a symbol: "@V1" or "@@V2"; else NULL */
    uint64_t offset;
    bool has_wildcards;
    bool is_timed;     /* a return that goes with an entry, and must not harm the program */
    const char *title; /* for bcc's FUNC column */
    struct span library_span;
    struct span name_span; /* with the group and the offset */
};

struct probe {
    const char *text;
    struct probe_spec spec;
    bool has_format;
    bool is_bare;                /* nothing follows the spec */
    bool mentions_registers;     /* ctx, though that may turn out to be a parameter */
    struct probe_syntax *syntax; /* the rest, for the compiler */
};

struct parse_options {
    bool byte_lists; /* bcc's -B: a STRCMP literal is "{0x6c, 0x00}" */
    bool is_pattern; /* the whole text is a spec, whose names may hold wildcards or a regular expression */
};

/* `text` must outlive the probe. A mistake is a usage error. */
struct error *probe_parse(const char *text, struct parse_options options, struct probe **result);
void probe_free(struct probe *probe);
DEFINE_AUTO(probe)

/* Whether a pattern is followed by a predicate or a format, which it cannot have. */
bool pattern_has_clauses(const char *text);

/* Adds to `error`, which it consumes, an excerpt: the probe's text with a caret under `span`. */
NEW_ERROR struct error *probe_blame(const struct probe *probe, struct span span, struct error *error);
