#include "runtimes/runtime.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>

#include "base/file.h"
#include "symbols/symbolizer.h"

static const struct runtime *const table[RUNTIME_COUNT] = {
    [NO_RUNTIME] = &(const struct runtime){.name = "native", .frame_type = "native"},
    [RUNTIME_GO] = &go_runtime,
    [RUNTIME_PYTHON] = &python_runtime,
    [RUNTIME_HOTSPOT] = &hotspot_runtime,
    [RUNTIME_V8] = &v8_runtime,
    [RUNTIME_RUBY] = &ruby_runtime,
    [RUNTIME_PHP] = &php_runtime,
    [RUNTIME_PERF_MAP] = &perf_map_runtime,
};

const struct runtime_unwinder *runtime_unwinder(enum runtime_id id)
{
    return table[id]->unwinder;
}

bool runtime_is_same_function(const struct named_frame *frame, const char *map_name)
{
    const struct runtime *runtime = table[frame->runtime];

    return map_name && runtime->is_same_function && runtime->is_same_function(frame, map_name);
}

uint32_t runtimes_with_own_frames(void)
{
    uint32_t set = 0;

    for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++)
        set |= (uint32_t)(table[id]->step || table[id]->merge) << id;
    return set;
}

const char *runtime_frame_type(enum runtime_id id)
{
    return table[id]->frame_type;
}

const char *runtime_name(enum runtime_id id)
{
    return table[id]->name;
}

bool is_runtime_file(const char *name)
{
    for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++)
        for (const char *const *start = table[id]->own_files; *start; start++)
            if (has_prefix(name, *start))
                return true;
    return false;
}

bool seems_to_need_walker(int proc, uint32_t pid)
{
    char path[PATH_MAX] = "";

    if (readlinkat(proc, procfs_path(pid, "exe").text, path, sizeof(path) - 1) < 0)
        return false;
    for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++)
        if (table[id]->program && has_prefix(basename(path), table[id]->program))
            return true;
    return false;
}

const char *const *runtime_standard_names(enum runtime_id id)
{
    return table[id]->standard_names;
}

const char *const *runtime_sleep_functions(enum runtime_id id)
{
    return table[id]->sleep_functions;
}

const struct wait_rule *runtime_wait_rules(enum runtime_id id)
{
    return table[id]->wait_rules;
}

enum runtime_id runtime_named(const char *name)
{
    enum runtime_id id = RUNTIME_COUNT - 1;

    while (id && strcmp(name, table[id]->name) != 0)
        id--;
    return id;
}

enum runtime_id runtime_of_source(const char *path)
{
    for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++)
        for (const char *const *pattern = table[id]->sources; *pattern; pattern++)
            if (!fnmatch(*pattern, path, 0))
                return id;
    return NO_RUNTIME;
}

enum runtime_id runtime_of_title(const char *title)
{
    const char *bracket = strrchr(title, path_ends_with(title, "]") ? '[' : '(');
    char path[PATH_MAX];

    if (!bracket || bracket == title || bracket[-1] != ' ')
        return NO_RUNTIME;
    snprintf(path, sizeof(path), "%.*s", (int)strlen(bracket + 1) - 1, bracket + 1);

    /* Without the line, and any column. The name of the file may have colons too. */
    for (char *colon; (colon = strrchr(path, ':')) && !colon[1 + strspn(colon + 1, "0123456789")];)
        *colon = '\0';
    return runtime_of_source(path);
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

bool runtimes_have_many_names(const struct runtimes *runtimes)
{
    bool are_many = false;

    FOR_EACH_RUNTIME (runtime, runtimes, names)
        are_many |= frame_names_are_many(runtime->ops->names(runtime->state));
    FOR_EACH_RUNTIME (runtime, runtimes, has_many_frames)
        are_many |= runtime->ops->has_many_frames(runtime->state);
    return are_many;
}

struct error *runtimes_reset(const struct runtimes *runtimes, struct map *moves)
{
    struct frame_names spare[RUNTIME_COUNT] = {0};
    struct error *error = NULL;

    /* All are copied before any is freed, since a renamed frame points to another runtime's strings. */
    FOR_EACH_RUNTIME (runtime, runtimes, names)
        error = error ?: frame_names_carry(runtime->ops->names(runtime->state), moves, &spare[runtime->id]);
    FOR_EACH_RUNTIME (runtime, runtimes, reset)
        error = error ?: runtime->ops->reset(runtime->state, moves);
    FOR_EACH_RUNTIME (runtime, runtimes, names) {
        struct frame_names *names = runtime->ops->names(runtime->state);

        frame_names_deinit(names);
        *names = spare[runtime->id];
    }
    return error;
}
