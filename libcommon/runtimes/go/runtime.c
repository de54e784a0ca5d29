/* Go's own function table as a source. It knows only Go code, so C in the same file falls to the others. */
#include "runtimes/go/pclntab.h"
#include "symbols/source.h"

static void *table_in(const struct object *file)
{
    return go_table_new(file);
}

static void *open_table(struct locator *locator, const struct module *module)
{
    return locator_open_table(locator, module, table_in);
}

static void close_table(void *table)
{
    go_table_free(table);
}

static bool find_function(void *table, uint64_t elf_address, struct function *function)
{
    struct go_function found;

    if (!go_table_find(table, elf_address, &found))
        return false;
    *function = (struct function){.name = found.name, .start = found.start};
    return true;
}

static bool find_lines(void *table, uint64_t elf_address, bool with_lines __attribute__((unused)),
                       struct source_lines *lines)
{
    struct go_function function;
    struct go_place place;

    if (!go_table_find(table, elf_address, &function))
        return false;
    for (int depth = 0; depth < GO_MAX_INLINE_DEPTH; depth++, elf_address = place.call_site) {
        if (!go_table_place(table, &function, elf_address, &place) ||
            !VECTOR_PUSH(lines, (struct source_line){place.function, place.file, place.line}))
            return false;
        if (!place.is_inlined)
            return true;
    }
    return false;
}

const struct symbol_source go_source = {
    .open = open_table, .close = close_table, .find_function = find_function, .find_lines = find_lines};
