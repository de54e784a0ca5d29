/*
 * Turns a module's file offsets into ELF addresses when the file that ran is not available.
 *
 * Another file with its build id is used, and its segments may lie at other offsets: patchelf moves code and
 * keeps the id. Return addresses reveal that, since with the wrong offsets they do not follow calls.
 */
#pragma once

#include "base/map.h"
#include "symbols/module_symbols.h"

/* A file that may have the right offsets, and how many return addresses follow a call in it. */
struct offset_candidate {
    const struct object *file;
    bool has_code;
    uint64_t hits, misses;
    uint64_t unlisted, distinct_unlisted; /* weak misses: in data, or by DWARF, which omits some calls */
};

/* Set the first two members, and leave the rest zero. */
struct offset_check {
    struct locator *locator;
    const struct module *module;

    struct map pending; /* return addresses not yet scored, by file offset, with their counts */
    bool has_candidates;
    VECTOR(struct offset_candidate) candidates;
};

void offset_check_deinit(struct offset_check *check);

/* Whether the file that `module` ran from is not available. */
bool offset_check_is_needed(const struct module *module);

struct error *offset_check_add_return(struct offset_check *check, uint64_t file_offset);

/* False unless the files that fit the return addresses so far agree. `symbols` are the module's. */
bool offset_check_elf_address(struct offset_check *check, struct module_symbols *symbols,
                              uint64_t file_offset, uint64_t *elf_address);

/* Whether there were candidate files, and none fitted the return addresses. */
bool offset_check_has_failed(const struct offset_check *check);
