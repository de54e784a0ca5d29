/* One place where names can come from. A new source is a file that defines one, and a row in
 * module_symbols.c. */
#pragma once

#include "bpf/abi/runtimes/runtimes.h"
#include "symbols/locator.h"

/* Strings are as the source spells them, not demangled, and live as long as it is open. */

/* An entry of a symbol table. */
struct table_symbol {
    uint64_t start;
    uint64_t end;
    uint64_t reach;   /* the largest `end` up to here, which bounds the search for an enclosing symbol */
    const char *name; /* may end in a version */
    uint8_t type;     /* STT_* */
    bool is_public;
    bool is_weak;
    bool is_old_version;
};

/* The function whose machine code an address lies in. */
struct function {
    const char *name;
    uint64_t start;                     /* an ELF address */
    bool is_private;                    /* another source may have a better-known name for the same code */
    bool is_plt_stub;                   /* that leads to the function of this name */
    const struct table_symbol *symbols; /* all that start there, if the source is a symbol table */
    size_t symbol_count;
    enum runtime_id runtime; /* whose own table has it */
};

/* A place in the source code. */
struct source_line {
    const char *function; /* NULL if unknown */
    const char *file;     /* NULL if unknown */
    uint32_t line;        /* 0 if unknown */
};

NAMED_VECTOR(source_lines, struct source_line);

struct symbol_source {
    /* Returns NULL if the module has no such data, or it is damaged. */
    void *(*open)(struct locator *locator, const struct module *module);
    void (*close)(void *source);
    bool (*find_function)(void *source, uint64_t elf_address, struct function *function);
    /*
     * Appends the place in each function that is active at the address: the innermost inlined one first, the
     * physical one last. Files and lines may be left out unless `with_lines`. NULL in a source that has none.
     */
    bool (*find_lines)(void *source, uint64_t elf_address, bool with_lines, struct source_lines *lines);
};

extern const struct symbol_source dwarf_source;
extern const struct symbol_source symtab_source;
extern const struct symbol_source minidebug_source;
extern const struct symbol_source dynsym_source;
extern const struct symbol_source plt_source;

/* The tables that runtimes keep of their own code. runtimes/runtime.c defines it, so that every user of a
 * file has them. */
extern const struct symbol_source runtime_source;
