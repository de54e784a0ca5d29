/* .symtab and .dynsym as sources. */
#include "symbols/symbol_table.h"

/* The tables of a module's files in turn, since one may have been thinned out. */
struct table_chain {
    struct locator *locator;
    const struct module *module;
    VECTOR(struct symbol_table *) tables; /* of the files reached so far; NULL where one has none */
};

static void *open_symtab(struct locator *locator, const struct module *module)
{
    struct table_chain *chain = malloc(sizeof(*chain));

    if (chain)
        *chain = (struct table_chain){.locator = locator, .module = module};
    return chain;
}

static void close_symtab(void *source)
{
    struct table_chain *chain = source;

    VECTOR_FOR_EACH (table, &chain->tables)
        symbol_table_free(*table);
    free((void *)chain->tables.items);
    free(chain);
}

static bool find_in_symtab(void *source, uint64_t elf_address, struct function *function)
{
    struct table_chain *chain = source;

    for (size_t i = 0;; i++) {
        if (i == chain->tables.count) {
            const struct object *file = locator_file(chain->locator, chain->module, i);

            if (!file || !VECTOR_PUSH(&chain->tables, symbol_table_new(file, ELF_SYMTAB)))
                return false;
        }
        if (chain->tables.items[i] && symbol_table_find(chain->tables.items[i], elf_address, function))
            return true;
    }
}

const struct symbol_source symtab_source = {
    .open = open_symtab, .close = close_symtab, .find_function = find_in_symtab};

static void *dynsym_in(const struct object *file)
{
    return symbol_table_new(file, ELF_DYNSYM);
}

static void *open_dynsym(struct locator *locator, const struct module *module)
{
    return locator_open_table(locator, module, dynsym_in);
}

static void close_dynsym(void *table)
{
    symbol_table_free(table);
}

static bool find_in_dynsym(void *table, uint64_t elf_address, struct function *function)
{
    return symbol_table_find(table, elf_address, function);
}

const struct symbol_source dynsym_source = {
    .open = open_dynsym, .close = close_dynsym, .find_function = find_in_dynsym};
