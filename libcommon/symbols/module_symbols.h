/* All the sources of one module, asked in order. Each is opened when an address first needs it. */
#pragma once

#include "elf/return_sites.h"
#include "symbols/merged_functions.h"

struct module_symbols;

/* Returns NULL if memory ran out. */
struct module_symbols *module_symbols_new(struct locator *locator, const struct module *module);
void module_symbols_free(struct module_symbols *symbols);
DEFINE_AUTO(module_symbols)

/* Finds the physical function, under its public name. DWARF is costly to open, and is asked only
 * `with_dwarf`. */
bool module_symbols_function(struct module_symbols *symbols, uint64_t elf_address, bool with_dwarf,
                             struct function *function);

/* Returns the functions that share that one's code, or NULL if it is alone. */
const struct merge *module_symbols_merge(struct module_symbols *symbols, const struct function *function);

/*
 * Appends the name of merged functions and PLT stubs; false for any other. They are to be shown without lines
 * and inlined calls, which would be those of just one of the merged functions.
 */
bool module_symbols_special_name(struct module_symbols *symbols, const struct function *function,
                                 bool demangles, struct text *name);

/* Whether a call returns to `elf_address`, by DWARF. */
enum return_site module_symbols_return_site(struct module_symbols *symbols, uint64_t elf_address);

/* Replaces `lines` as a source's find_lines() would fill it. Leaves it empty if no source knows. */
void module_symbols_lines(struct module_symbols *symbols, uint64_t elf_address, bool with_lines,
                          struct source_lines *lines);

/* Finds where the function around a nameless address starts, by the unwind data. */
bool module_symbols_function_start(struct module_symbols *symbols, uint64_t elf_address, uint64_t *start);
