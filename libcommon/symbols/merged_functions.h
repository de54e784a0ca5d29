/*
 * Tells functions that were merged, because their code was identical, from the aliases of one function.
 * lld, gold and mold merge with --icf, and gcc and LLVM within a unit. Nothing records which one was called.
 */
#pragma once

#include "base/arena.h"
#include "symbols/source.h"

/* The functions that share one body. */
struct merge {
    const char *names[2]; /* two of them, not demangled */
    size_t count;         /* less than 2 if there is no merge */
    bool is_certain;      /* else they may be aliases */
};

enum linker {
    LINKER_NEVER_MERGES, /* GNU ld, or Go's */
    LINKER_MAY_MERGE,
    LINKER_GOLD, /* which drops the local symbols of what it merges */
};

enum linker linker_of(struct locator *locator, const struct module *module);

struct merge_search {
    enum linker linker;
    void *(*dwarf)(void *context); /* opens dwarf_source, or gives NULL; costly, so called lazily */
    void *context;
    struct arena *arena; /* for the names */
};

struct merge merge_find(const struct merge_search *search, const struct function *function);

/* As in "decode [merged with encode and 2 more]"; or "decode [or encode]", if that is not certain. */
void merge_append_name(const struct merge *merge, bool demangles, struct text *name);
