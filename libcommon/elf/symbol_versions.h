/* The versions that a library gives its symbols. */
#pragma once

#include "elf/elf_symbols.h"

/* Returns the name of a symbol's version, from either table; or "". It lives as long as the object. */
const char *elf_symbol_version(const struct object *object, const struct elf_symbol *symbol);
