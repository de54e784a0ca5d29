/* A Go program's function table: finding it, naming and unwinding by it, and extracting it. */
#include <sys/mman.h>

#include "runtimes/go/image.h"
#include "runtimes/go/pclntab.h"
#include "runtimes/go/unwind.h"
#include "runtimes/runtime.h"
#include "store/extract.h"
#include "targets.h"

enum {
    FUNCTIONS_READ = 32,
    PLACES_IN_EACH = 3,
    PLACES_AMONG_CALLS = 48,
};

static bool read_place(struct go_table *table, uint64_t elf_address)
{
    AUTO_VECTOR struct source_lines lines = {0};
    SCOPED(arena) struct arena arena = {0};
    enum go_role role;

    go_rule(table, elf_address, &arena, &role);

    const bool is_known = go_runtime.symbols->find_lines(table, elf_address, true, &lines);
    VECTOR_FOR_EACH (line, &lines) {
        touch(line->function);
        touch(line->file);
    }
    return is_known && lines.count > 1;
}

/* Returns whether it has an inlined call, which takes every part of the table to find. */
static bool read_table(const struct object *object)
{
    AUTO(go_table) struct go_table *table = go_table_new(object);
    bool has_inlined_call = false;

    if (!table)
        return false;
    go_table_has_register_arguments(table);
    for (size_t i = 0; i <= MIN(go_table_function_count(table), FUNCTIONS_READ); i++) {
        struct go_function function;

        if (!go_table_function(table, i, &function))
            continue;

        const uint64_t places =
            go_table_calls(table, &function, &(uint64_t){0}) ? PLACES_AMONG_CALLS : PLACES_IN_EACH;
        for (uint64_t n = 0; n < places; n++)
            has_inlined_call |=
                read_place(table, function.start + (function.end - function.start) * n / places);
    }
    return has_inlined_call;
}

bool fuzz_go(struct bytes input)
{
    AUTO(object) struct object *object = NULL, *extracted = NULL;
    SCOPED(text) struct text warnings = {0};
    AUTO_CLOSE int fd = memfd_create("extracted", MFD_CLOEXEC);

    if (!succeeded(object_from_bytes(input, &object)))
        return false;
    touch(go_version_of(object).text);
    require_ok(go_runtime.detect(&(struct runtime_context){.wants_labels = true, .warnings = &warnings},
                                 &(struct module){.name = "input", .object = object},
                                 &(struct runtime_info){0}));
    if (succeeded(extract_symbols(
            &(struct symbol_inputs){.program = object, .symbols = object, .with_go_table = true}, fd)) &&
        succeeded(object_from_fd(take_fd(&fd), &extracted)))
        read_table(extracted);
    return read_table(object);
}
