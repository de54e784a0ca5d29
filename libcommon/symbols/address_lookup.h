/* Names the ELF addresses of one file, in the manner of addr2line. */
#pragma once

#include "symbols/symbolizer.h"

struct address_lookup;

/* `locator` must outlive the result. */
struct error *address_lookup_new(const char *path, struct locator *locator, struct naming_options options,
                                 struct address_lookup **result);
void address_lookup_free(struct address_lookup *lookup);
DEFINE_AUTO(address_lookup)

/* Appends two lines for each function that is active there, innermost first: its name, and "FILE:LINE". What
 * is unknown reads "??". */
void address_lookup_describe(struct address_lookup *lookup, uint64_t elf_address, struct text *lines);
