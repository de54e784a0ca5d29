/* Names the ELF addresses of one file, in the manner of addr2line. */
#pragma once

#include "symbols/symbolizer.h"

struct address_lookup;

/* `locator` must outlive the result. */
struct error *address_lookup_new(const char *path, struct locator *locator, struct naming_options options,
                                 struct address_lookup **result);
void address_lookup_free(struct address_lookup *lookup);
DEFINE_AUTO(address_lookup)

/* Appends a name and a "FILE:LINE" line for each function there, innermost first. Unknowns read "??". */
struct error *address_lookup_describe(struct address_lookup *lookup, uint64_t elf_address,
                                      struct text *lines);

/*
 * Looks up addresses ahead of their description, and forgets the last such batch. It sorts them: neighbours
 * share most of what is read, where each lookup at random waits for memory a dozen times.
 */
void address_lookup_prepare(struct address_lookup *lookup, uint64_t *elf_addresses, size_t count);
