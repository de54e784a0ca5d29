/* What a store records about one program: its metadata.json. */
#pragma once

#include "base/text.h"
#include "elf/identity.h"

#define ENTRY_METADATA "metadata.json"
#define ENTRY_SYMBOLS "debuginfo"
#define ENTRY_PROGRAM "executable"

enum {
    ENTRY_FORMAT = 1,
    ENTRY_MAX_METADATA = 64 * 1024,
};

/* Worst first. */
enum symbol_rank {
    RANK_NONE,
    RANK_DYNAMIC_SYMBOL_TABLE,
    RANK_SYMBOL_TABLE,
    RANK_GOPCLNTAB,
    RANK_DEBUG_INFO,
};

const char *rank_name(enum symbol_rank rank);

/* All zeros for an entry that is not there. */
struct entry_state {
    bool exists;
    enum symbol_rank rank;
    bool has_program;
    bool lacks_metadata; /* it is another tool's, or its upload broke off */
};

void entry_describe(const struct object *program, const char *name, struct entry_state state,
                    struct text *metadata);

/* Damaged metadata describes no entry, so that it is replaced. That of a later format is an error. */
struct error *entry_parse(const char *metadata, struct entry_state *state);
