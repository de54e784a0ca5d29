/* The symbols, symbol versions and dynamic relocations of an ELF file. */
#pragma once

#include "elf/object.h"

enum elf_table {
    ELF_SYMTAB,
    ELF_DYNSYM, /* found even without section headers */
};

struct elf_symbol {
    const char *name; /* lives as long as the object; in .symtab it may end in "@VERSION" or "@@VERSION" */
    uint64_t value;
    uint64_t size;
    uint16_t version; /* its index among the file's version definitions; 0 in .symtab */
    uint8_t type;     /* STT_* */
    bool is_weak;
    bool is_public;      /* neither local nor hidden */
    bool is_old_version; /* kept for old programs; new ones cannot link to it */
};

struct elf_symbol_iterator {
    struct reader entries;
    struct reader versions;
    struct bytes names;
    bool is_32_bit;
};

/* A table that is missing or damaged has no symbols. */
struct elf_symbol_iterator elf_symbols(const struct object *object, enum elf_table table);

/* False at the end. */
bool elf_symbols_next(struct elf_symbol_iterator *iterator, struct elf_symbol *symbol);

/* Returns the length of a name without its version. */
size_t elf_symbol_name_length(const char *name);

/* Whether the file takes `name` from some library. */
bool elf_imports(const struct object *object, const char *name);

/* Finds a symbol that the file defines: among its dynamic ones, or else in its .symtab if `thorough`. */
bool elf_symbol_named(const struct object *object, const char *name, bool thorough,
                      struct elf_symbol *symbol);

/* Finds the index of `name` in .dynsym, whether the file defines it or not. */
bool elf_dynamic_symbol_number(const struct object *object, const char *name, uint32_t *number);

/* Inside glibc, `name` is called as __GI_name, which no other library can replace. */
bool is_glibc_alias(const char *name);

/* Whether gcc split `part` off from `function`, which then calls it. Both are demangled, or neither is. */
bool is_split_off_part(const char *part, const char *function);

/* Returns the name of a symbol's version, from either table; or "". It lives as long as the object. */
const char *elf_symbol_version(const struct object *object, const struct elf_symbol *symbol);

/* Lists the relocations of a 64-bit file. `table_tag` is DT_RELA or DT_JMPREL; a missing table is empty. */
static inline struct reader relocations_in(const struct object *object, int64_t table_tag)
{
    uint64_t table, size;
    const bool exists = object_dynamic_entry(object, table_tag, &table) &&
                        object_dynamic_entry(object, table_tag == DT_RELA ? DT_RELASZ : DT_PLTRELSZ, &size);

    return reader_at(exists ? object_loaded_range(object, table, size) : (struct bytes){0}, 0);
}

/* False at the end. */
static inline bool relocations_next(struct reader *reader, Elf64_Rela *relocation)
{
    reader_copy(reader, relocation, sizeof(*relocation));
    return !reader->failed;
}
