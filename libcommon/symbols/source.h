/* One place where names can come from. A new source is a file that defines one of these, and a row in
 * symbolizer.c. */
#pragma once

#include "symbols/locator.h"

/* The function that an address lies in. */
struct function {
    const char *name; /* as the source spells it; lives as long as the source is open */
    uint64_t start;   /* an ELF address */
};

struct symbol_source {
    /* Returns NULL if the module has no such data, or it is damaged. */
    void *(*open)(struct locator *locator, const struct module *module);
    void (*close)(void *source);
    bool (*find_function)(void *source, uint64_t elf_address, struct function *function);
};

extern const struct symbol_source symtab_source;
extern const struct symbol_source dynsym_source;
