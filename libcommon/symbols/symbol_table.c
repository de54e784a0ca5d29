#include "symbols/symbol_table.h"

#include <string.h>

#include "base/arena.h"
#include "elf/elf_symbols.h"

struct symbol_table {
    VECTOR(struct table_symbol) entries;
    struct arena unversioned_names;
};

/*
 * A symbol with no size names nothing, since what follows it may be a function that was stripped. These stubs
 * of the C library are the exception: they are written in assembly, and end up in a great many stacks.
 */
static uint64_t size_of_known_stub(const struct object *object, const char *name)
{
    /* The file may be another machine's. */
    static const struct {
        uint16_t machine;
        const char *name;
        uint64_t at_most;
    } stubs[] = {
        {EM_X86_64, "_start", 24},  {EM_X86_64, "_dl_start_user", 72},  {EM_X86_64, "__restore_rt", 10},
        {EM_AARCH64, "_start", 24}, {EM_AARCH64, "_dl_start_user", 72},
    };

    for (size_t i = 0; i < ARRAY_SIZE(stubs); i++)
        if (stubs[i].machine == object->header.e_machine && !strcmp(name, stubs[i].name))
            return stubs[i].at_most;
    return 0;
}

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct table_symbol *)a)->start, ((const struct table_symbol *)b)->start);
}

struct symbol_table *symbol_table_new(const struct object *object, enum elf_table which)
{
    AUTO(symbol_table) struct symbol_table *table = object ? calloc(1, sizeof(*table)) : NULL;
    if (!table)
        return NULL;

    struct elf_symbol symbol;
    for (struct elf_symbol_iterator symbols = elf_symbols(object, which);
         elf_symbols_next(&symbols, &symbol);) {
        const uint64_t size = symbol.size ?: size_of_known_stub(object, symbol.name);
        const bool is_code =
            symbol.type == STT_FUNC || symbol.type == STT_GNU_IFUNC || symbol.type == STT_NOTYPE;
        const struct table_symbol entry = {
            .start = symbol.value,
            .end = symbol.value + size,
            .name = symbol.name,
            .type = symbol.type,
            .is_public = symbol.is_public,
            .is_weak = symbol.is_weak,
            .is_old_version = symbol.is_old_version,
        };

        if (is_code && size && !VECTOR_PUSH(&table->entries, entry))
            return NULL;
    }
    VECTOR_SORT(&table->entries, by_start);

    uint64_t reach = 0;
    VECTOR_FOR_EACH (entry, &table->entries)
        entry->reach = reach = MAX(reach, entry->end);
    return table->entries.count ? TAKE(table) : NULL;
}

void symbol_table_free(struct symbol_table *table)
{
    if (!table)
        return;
    free(table->entries.items);
    arena_deinit(&table->unversioned_names);
    free(table);
}

/* Orders two names for the same code, the one that a programmer would have typed first. */
static int by_familiarity(const struct table_symbol *a, const struct table_symbol *b)
{
    return COMPARE(b->is_public, a->is_public)
               ?: COMPARE(a->is_old_version, b->is_old_version)
               ?: COMPARE(is_glibc_alias(a->name), is_glibc_alias(b->name))
               ?: COMPARE(strspn(a->name, "_"), strspn(b->name, "_"))
               ?: COMPARE(elf_symbol_name_length(a->name), elf_symbol_name_length(b->name))
                      ?: strcmp(a->name, b->name);
}

bool symbol_table_find(struct symbol_table *table, uint64_t elf_address, struct function *function)
{
    struct table_symbol *best = NULL;

    for (size_t i = VECTOR_UPPER_BOUND(&table->entries, start, elf_address); i-- > 0;) {
        struct table_symbol *entry = &table->entries.items[i];

        if (entry->reach <= elf_address || (best && entry->start < best->start))
            break;
        if (elf_address < entry->end && (!best || by_familiarity(entry, best) < 0))
            best = entry;
    }
    if (!best)
        return false;

    const size_t length = elf_symbol_name_length(best->name);
    function->name =
        best->name[length] ? arena_copy(&table->unversioned_names, best->name, length) : best->name;
    best->name = function->name ?: best->name; /* so that it is copied once */
    function->start = best->start;
    function->is_private = !best->is_public;

    const struct table_symbol *end =
        table->entries.items + VECTOR_UPPER_BOUND(&table->entries, start, best->start);
    for (function->symbols = best;
         function->symbols > table->entries.items && function->symbols[-1].start == best->start;)
        function->symbols--;
    function->symbol_count = (size_t)(end - function->symbols);
    return function->name;
}
