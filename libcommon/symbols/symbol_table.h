/* The functions of an ELF symbol table, by address. */
#pragma once

#include "elf/elf_symbols.h"
#include "symbols/source.h"

struct symbol_table;

/* Returns NULL if `object` is NULL or the table has no functions. `object` must outlive the result. */
struct symbol_table *symbol_table_new(const struct object *object, enum elf_table which);
void symbol_table_free(struct symbol_table *table);
DEFINE_AUTO(symbol_table)

/* Finds the innermost symbol whose size covers `elf_address`, under the most public of its names. */
bool symbol_table_find(struct symbol_table *table, uint64_t elf_address, struct function *function);
