/* Queries that only DWARF can answer. `source` is what dwarf_source.open() returned. */
#pragma once

#include "base/error.h"
#include "dwarf/functions.h"
#include "elf/return_sites.h"
#include "symbols/source.h"

#define MISSING_ALTERNATE "%s was not found, or is from another build; give it with --symbols"

/* Does what dwarf_source.open() does, with `object`, one of the module's files. */
void *dwarf_source_open_file(struct locator *locator, const struct module *module,
                             const struct object *object);

/* Finds the entry of the physical function, and so reads its unit. */
bool dwarf_source_function_at(void *source, uint64_t elf_address, struct die *function);

/* Reads the other units that have code. False if it stopped because they came to `max_size` bytes. */
bool dwarf_source_read_units(void *source, uint64_t max_size);

/* Visits each function of the units that have been read, but for any that is damaged or in a missing .dwo. */
struct error *dwarf_source_visit_trees(void *source,
                                       void (*visit)(void *context, const struct inline_tree *tree),
                                       void *context, bool *is_whole);

/* Looks among the DW_TAG_call_site entries. The compiler writes none without optimization. */
enum return_site dwarf_source_return_site(void *source, uint64_t elf_address);

NAMED_VECTOR(name_list, const char *);

/* Appends the name of each function that starts at `elf_address`. Many may be copies of one. */
void dwarf_source_functions_at(void *source, uint64_t elf_address, struct name_list *found);

/* Whether it describes the code at `elf_address`, and all of it could be read for dwarf_source_defines(). */
bool dwarf_source_can_search(void *source, uint64_t elf_address);

/* Whether a function with this C name has a body in the source code, which an alias has not. */
bool dwarf_source_defines(void *source, const char *name, size_t length);
