/*
 * Makes a file with only what symbolization needs: DWARF, symbol tables, ids and the original's program
 * headers. Like any debug file, it describes the code and data and holds neither.
 */
#pragma once

#include "elf/identity.h"
#include "store/store.h"

/* The files of one program that symbols are extracted from. */
struct symbol_inputs {
    const struct object *program; /* the one that was named; it may itself be only a debug file */
    const struct object *symbols; /* the one with the best DWARF or symbol table; it may be the same */
    bool with_go_table;           /* even where it tells more than `symbols` does */
    struct bytes split_bundle;    /* of the units that were found for the skeletons in `symbols` */
    uint64_t split_units;         /* how many those are */
};

/* Returns the best source that extract_symbols() would put in its file. */
enum symbol_rank rank_of_inputs(const struct symbol_inputs *inputs);

/* Returns the best source in one file. */
enum symbol_rank rank_of_file(const struct object *file, bool with_go_table);

/* Describes an entry from its file of symbols alone. A damaged file counts as none. Takes over `fd`. */
struct entry_state state_of_symbols(int fd);

/* Writes to `fd`. */
struct error *extract_symbols(const struct symbol_inputs *inputs, int fd);
