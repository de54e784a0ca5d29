/* Queries that only DWARF can answer. `source` is what dwarf_source.open() returned. */
#pragma once

#include "elf/return_sites.h"
#include "symbols/source.h"

/* Looks among the DW_TAG_call_site entries. The compiler writes none without optimization. */
enum return_site dwarf_source_return_site(void *source, uint64_t elf_address);

NAMED_VECTOR(name_list, const char *);

/* Appends the name of each function that starts at `elf_address`. Many may be copies of one. */
void dwarf_source_functions_at(void *source, uint64_t elf_address, struct name_list *found);

/* Whether it describes the code at `elf_address`, and is small enough for dwarf_source_defines(). */
bool dwarf_source_can_search(void *source, uint64_t elf_address);

/* Whether a function with this C name has a body in the source code, which an alias has not. */
bool dwarf_source_defines(void *source, const char *name, size_t length);
