/* A symbol store: buildid/ID/{debuginfo,executable,metadata.json}, as a debuginfod client expects. */
#pragma once

#include "base/text.h"
#include "elf/identity.h"
#include "http/client.h"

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
    uint64_t split_units; /* how many of its skeletons have theirs */
    bool has_program;
    bool lacks_metadata; /* another tool wrote it, or its upload was interrupted */
};

void entry_describe(const struct object *program, const char *name, struct entry_state state,
                    struct text *metadata);

/* Damaged metadata describes no entry, so that it is replaced. That of a later format is an error. */
struct error *entry_parse(const char *metadata, struct entry_state *state);

/* What to write to one entry. A descriptor of -1, or NULL metadata, leaves that file as it is. */
struct entry_files {
    int symbols;
    int program;
    const char *metadata;
};

/* A kind of store embeds this. `id` is in hex. */
struct store {
    /* An entry that has symbols and no metadata is ranked by what is in them. */
    struct error *(*query)(struct store *store, const char *id, struct entry_state *state);
    /* Leaves `was_put` false, and the entry alone, if it can tell that it is no longer as `expected`. */
    struct error *(*put)(struct store *store, const char *id, struct entry_state expected,
                         const struct entry_files *files, bool *was_put);
    void (*free)(struct store *store);
};

static inline void store_free(struct store *store)
{
    if (store)
        store->free(store);
}

DEFINE_AUTO(store)

/* Makes the directory if it is missing, unless `read_only`. */
struct error *directory_store_open(const char *path, bool read_only, struct store **result);

struct http_options {
    struct http_server server;
    uint64_t timeout; /* in seconds without progress */
    uint64_t retries;
    bool (*progress)(void *context, uint64_t sent, uint64_t total); /* as in a request */
    void *context;
};

/* `options` must outlive the store. */
struct error *http_store_open(const struct http_options *options, struct store **result);
