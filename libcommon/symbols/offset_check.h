/*
 * Turns a module's file offsets into ELF addresses when the file that ran is out of reach.
 *
 * Another file with its build id has to stand in, and may be laid out otherwise: patchelf moves code and
 * keeps the id. Return addresses show that, since through the wrong layout they do not follow calls.
 */
#pragma once

#include "base/map.h"
#include "symbols/module_symbols.h"

/* A file that may have the right layout, and how the return addresses have fared with it. */
struct layout_candidate {
    const struct object *file;
    bool has_code;
    uint64_t hits, misses;
    uint64_t unlisted, distinct_unlisted; /* misses by DWARF, whose lists of calls have gaps */
};

/* Set the first two members, and leave the rest zero. */
struct layout_check {
    struct locator *locator;
    const struct module *module;

    struct map pending; /* how often each return address has come up since the last verdict, by file offset */
    bool has_candidates;
    VECTOR(struct layout_candidate) candidates;
};

void layout_check_deinit(struct layout_check *check);

/* Whether `module` needs all this. */
bool layout_is_in_doubt(const struct module *module);

struct error *layout_check_add_return(struct layout_check *check, uint64_t file_offset);

/* False unless the files that fit the return addresses so far agree. `symbols` are the module's. */
bool layout_check_elf_address(struct layout_check *check, struct module_symbols *symbols,
                              uint64_t file_offset, uint64_t *elf_address);

/* Whether there were files, and none fitted. */
bool layout_check_has_failed(const struct layout_check *check);
