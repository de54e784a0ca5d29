#include "symbols/module_symbols.h"

#include "base/map.h"
#include "dwarf/call_frame.h"
#include "symbols/demangle.h"
#include "symbols/dwarf_source.h"

/*
 * For each address, the first source that has lines gives them. Names go in the same order, but with DWARF
 * last: it has a function's private name (__GI_getaddrinfo) where a symbol table has the one that callers
 * wrote.
 */
static const struct symbol_source *const sources[] = {
    &dwarf_source, &runtime_source, &symtab_source, &minidebug_source, &dynsym_source, &plt_source,
};

enum {
    DWARF
};

struct module_symbols {
    struct locator *locator;
    const struct module *module;
    bool tried[ARRAY_SIZE(sources)];
    void *opened[ARRAY_SIZE(sources)];
    bool tried_ranges;
    struct function_ranges ranges;
    bool tried_linker;
    enum linker linker;
    struct map merges; /* by the function's start */
    struct arena arena;
};

struct module_symbols *module_symbols_new(struct locator *locator, const struct module *module)
{
    struct module_symbols *symbols = malloc(sizeof(*symbols));

    if (symbols)
        *symbols = (struct module_symbols){.locator = locator, .module = module};
    return symbols;
}

void module_symbols_free(struct module_symbols *symbols)
{
    if (!symbols)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
        if (symbols->opened[i])
            sources[i]->close(symbols->opened[i]);
    free(symbols->ranges.items);
    map_deinit(&symbols->merges);
    arena_deinit(&symbols->arena);
    free(symbols);
}

static void *source_data(struct module_symbols *symbols, size_t index)
{
    if (!symbols->tried[index])
        symbols->opened[index] = sources[index]->open(symbols->locator, symbols->module);
    symbols->tried[index] = true;
    return symbols->opened[index];
}

static bool find_in_source(struct module_symbols *symbols, size_t index, uint64_t elf_address,
                           struct function *function)
{
    void *data = source_data(symbols, index);

    *function = (struct function){0};
    return data && sources[index]->find_function(data, elf_address, function);
}

bool module_symbols_function(struct module_symbols *symbols, uint64_t elf_address, bool with_dwarf,
                             struct function *function)
{
    bool found = false;

    *function = (struct function){0};
    for (size_t i = DWARF + 1; i < ARRAY_SIZE(sources) && (!found || function->is_private); i++) {
        struct function candidate;

        if (find_in_source(symbols, i, elf_address, &candidate) &&
            (!found || (candidate.start == function->start && !candidate.is_private))) {
            if (candidate.symbol_count < function->symbol_count) {
                candidate.symbols = function->symbols;
                candidate.symbol_count = function->symbol_count;
            }
            *function = candidate;
            found = true;
        }
    }
    return found || (with_dwarf && find_in_source(symbols, DWARF, elf_address, function));
}

static void *dwarf_of(void *symbols)
{
    return source_data(symbols, DWARF);
}

const struct merge *module_symbols_merge(struct module_symbols *symbols, const struct function *function)
{
    if (!symbols->tried_linker)
        symbols->linker = linker_of(symbols->locator, symbols->module);
    symbols->tried_linker = true;
    if (function->symbol_count < 2 && symbols->linker != LINKER_GOLD)
        return NULL;

    struct merge *merge = map_get(&symbols->merges, function->start);
    if (!merge) {
        if (!(merge = arena_alloc(&symbols->arena, sizeof(*merge))) ||
            !map_put(&symbols->merges, function->start, merge))
            return NULL;
        *merge =
            merge_find(&(struct merge_search){symbols->linker, dwarf_of, symbols, &symbols->arena}, function);
    }
    return merge->count > 1 ? merge : NULL;
}

bool module_symbols_special_name(struct module_symbols *symbols, const struct function *function,
                                 bool demangles, struct text *name)
{
    const struct merge *merge = function->is_plt_stub ? NULL : module_symbols_merge(symbols, function);
    SCOPED(arena) struct arena scratch = {0};

    if (merge)
        merge_append_name(merge, demangles, name);
    else if (function->is_plt_stub)
        text_printf(name, "%s@plt", demangles ? demangle(function->name, &scratch) : function->name);
    return merge || function->is_plt_stub;
}

enum return_site module_symbols_return_site(struct module_symbols *symbols, uint64_t elf_address)
{
    void *dwarf = dwarf_of(symbols);

    return dwarf ? dwarf_source_return_site(dwarf, elf_address) : RETURN_SITE_UNKNOWN;
}

void module_symbols_lines(struct module_symbols *symbols, uint64_t elf_address, bool with_lines,
                          struct source_lines *lines)
{
    for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
        void *data = sources[i]->find_lines ? source_data(symbols, i) : NULL;

        lines->count = 0;
        if (data && sources[i]->find_lines(data, elf_address, with_lines, lines))
            return;
    }
    lines->count = 0;
}

bool module_symbols_function_start(struct module_symbols *symbols, uint64_t elf_address, uint64_t *start)
{
    const struct object *program = locator_program(symbols->locator, symbols->module);

    if (program && !symbols->tried_ranges) {
        AUTO(error) struct error *error = function_ranges_read(program, &symbols->ranges);

        if (error)
            symbols->ranges.count = 0;
    }
    symbols->tried_ranges = true;

    const struct function_range *range = function_ranges_find(&symbols->ranges, elf_address);
    if (range)
        *start = range->start;
    return range;
}
