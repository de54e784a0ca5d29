/* Puts one program's symbols into a store, if they are better than what is there. */
#pragma once

#include "store/store.h"
#include "symbols/locator.h"

struct publish_options {
    bool whole; /* the program itself too */
    bool go_table;
    bool dynamic_symbols;
    bool dry_run;
};

enum publish_outcome {
    PUBLISH_ADDED,
    PUBLISH_REPLACED,
    PUBLISH_ADDED_SPLIT_UNITS,
    /* The store has symbols that are as good: */
    PUBLISH_ADDED_PROGRAM,
    PUBLISH_ADDED_METADATA,
    PUBLISH_NOT_BETTER,
    /* There was nothing to publish: */
    PUBLISH_NEEDS_GO_TABLE,
    PUBLISH_NEEDS_DYNAMIC_SYMBOLS,
    PUBLISH_NEEDS_PROGRAM,
    PUBLISH_NO_SYMBOLS,
};

struct publication {
    const char *path;
    struct identity_text key;
    enum publish_outcome outcome;
    enum symbol_rank rank;
    enum symbol_rank rank_before;
    const char *split_problem; /* why DWARF that lies in another file is missing; or NULL */
    bool lacks_go_table;       /* it would have been better with that */
};

/* Appends a warning, for one that has a `split_problem`. */
void publication_describe_split_problem(const struct publication *publication, struct text *line);

struct publishing {
    struct store *store;
    struct locator *locator;
    struct publish_options options;
    /* May be NULL. Called for the module, and for its dwz alternate if it has one. */
    void (*tell)(void *context, const struct publication *publication);
    void *context;
};

/* The module has an object. An error names it. */
struct error *publish_module(const struct publishing *publishing, const struct module *module);
