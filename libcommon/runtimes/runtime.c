#include "runtimes/runtime.h"

static const struct runtime *const table[RUNTIME_COUNT] = {
    [NO_RUNTIME] = &(const struct runtime){.symbols = NULL},
    [RUNTIME_GO] = &go_runtime,
    [RUNTIME_PYTHON] = &python_runtime,
    [RUNTIME_PERF_MAP] = &perf_map_runtime,
};

const struct runtime_unwinder *runtime_unwinder(enum runtime_id id)
{
    return table[id]->unwinder;
}

struct cause runtime_truncation(enum stack_end end)
{
    const size_t index = end - STACK_FIRST_RUNTIME_END;

    return table[index / ENDS_PER_RUNTIME]->truncations[index % ENDS_PER_RUNTIME];
}

struct error *runtimes_init(struct runtimes *runtimes, uint32_t set, struct runtime_context context)
{
    *runtimes = (struct runtimes){.context = context};
    for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++) {
        void *state = &runtimes->context;

        if (!(set >> id & 1))
            continue;
        if (table[id]->open)
            TRY(table[id]->open(&runtimes->context, &state));
        runtimes->items[runtimes->count++] = (struct runtime_instance){id, table[id], state};
    }
    return NULL;
}

void runtimes_deinit(struct runtimes *runtimes)
{
    FOR_EACH_RUNTIME (runtime, runtimes, close)
        runtime->ops->close(runtime->state);
}

/* The table of the first runtime that has one in a file. */
struct runtime_symbols {
    const struct symbol_source *source;
    void *table;
};

static void *open_symbols(struct locator *locator, const struct module *module)
{
    AUTO_FREE struct runtime_symbols *symbols = malloc(sizeof(*symbols));

    for (enum runtime_id id = 0; symbols && id < RUNTIME_COUNT; id++)
        if ((symbols->source = table[id]->symbols) &&
            (symbols->table = symbols->source->open(locator, module)))
            return TAKE(symbols);
    return NULL;
}

static void close_symbols(void *opened)
{
    AUTO_FREE struct runtime_symbols *symbols = opened;

    symbols->source->close(symbols->table);
}

static bool find_function(void *opened, uint64_t elf_address, struct function *function)
{
    const struct runtime_symbols *symbols = opened;

    return symbols->source->find_function(symbols->table, elf_address, function);
}

static bool find_lines(void *opened, uint64_t elf_address, bool with_lines, struct source_lines *lines)
{
    const struct runtime_symbols *symbols = opened;

    return symbols->source->find_lines &&
           symbols->source->find_lines(symbols->table, elf_address, with_lines, lines);
}

const struct symbol_source runtime_source = {open_symbols, close_symbols, find_function, find_lines};
