/* A report's stacks as a tree of calls between functions, for the formats that add up what has the same name.
 */
#pragma once

#include "base/interner.h"
#include "base/map.h"
#include "formats/format.h"

/* A report, and the one that it is compared with. Without one, the second of each pair is 0. */
enum side {
    OWN_SIDE,
    BASE_SIDE,
    SIDE_COUNT,
};

enum function_kind {
    KIND_NATIVE,
    KIND_RUNTIME,
    KIND_KERNEL,
    KIND_LABEL,
    KIND_MARK, /* the root, [truncated] and the like */
};

struct tree_function {
    const char *name;   /* safe to print, but not yet as markup */
    const char *module; /* the same; "" if it is not known */
    enum function_kind kind;
    enum runtime_id runtime;
};

struct tree_node {
    uint32_t parent;      /* which comes earlier */
    uint32_t first_child; /* these two are 0 for none */
    uint32_t next_sibling;
    uint32_t function;
    bool is_inlined; /* in every stack that has it */
    uint64_t self[SIDE_COUNT];
    uint64_t total[SIDE_COUNT];
};

/* All zeros may be built, or deinitialized. */
struct call_tree {
    VECTOR(struct tree_function) functions;
    VECTOR(struct tree_node) nodes;      /* the first is the root, "all" */
    VECTOR(uint32_t) leaves[SIDE_COUNT]; /* for each row of the aggregate, the node where its stack ends */
    uint64_t events[SIDE_COUNT];

    struct interner names; /* by function; each is followed by what else tells it apart */
    struct map children;   /* by parent and function */
};

void call_tree_deinit(struct call_tree *tree);

/* With `has_labels`, stacks start with their labels, as in folded text. If the report has a base, what
 * differs from one build or run to the next is left out: parts of names, and labels that nobody asked for. */
struct error *call_tree_build(struct call_tree *tree, const struct report *report, bool has_labels);

/* Appends a line that says what the report is of, as in "profile: 3170 samples in 5.0 s from 2026-01-31
 * 09:15:02". */
void call_tree_describe(const struct call_tree *tree, const struct report *report, struct text *text);

/* Returns "native", "kernel", "label", "mark" or the name of its runtime. */
const char *tree_function_kind_name(const struct tree_function *function);

/* Returns which part of its side's total an amount is, from 0 to 1. */
double call_tree_share(const struct call_tree *tree, enum side side, uint64_t amount);

/* Whether the shares of a pair of amounts differ by less than three standard errors of sampling. */
bool call_tree_is_noise(const struct call_tree *tree, const uint64_t amounts[SIDE_COUNT]);
