#include "probe/sites/inlined_copies.h"

#include <stdio.h>

#include "dwarf/functions.h"
#include "dwarf/sections.h"
#include "probe/sites/name_filter.h"
#include "probe/syntax/words.h"
#include "probe/types/dwarf_program.h"
#include "runtimes/go/pclntab.h"
#include "symbols/demangle.h"

enum {
    MAX_INFO_SIZE = 64 << 20, /* of .debug_info that is searched for callers: a few seconds' work */
};

struct counting {
    struct dwarf_program *program;
    struct map by_name;                  /* by its hash */
    struct map by_origin;                /* by the address of its entry */
    struct inlined_copies *only_inlined; /* one that has no symbol, and whose name may be demangled */
    bool needs_all_units;
};

static void counting_deinit(struct counting *counting)
{
    map_deinit(&counting->by_origin);
    map_deinit(&counting->by_name);
    dwarf_program_free(counting->program);
}

static void add_copy(struct inlined_copies *function, const char *caller)
{
    SCOPED(arena) struct arena arena = {0};

    if (function && !function->count++)
        snprintf(function->caller, sizeof(function->caller), "%s", demangle(caller ?: "", &arena));
}

static struct error *identify(struct counting *counting, struct inlined_copies *function)
{
    const struct dwarf_view *view = dwarf_program_view(counting->program, function->elf_address);
    Dwarf_Die body;

    if (!dwarf_view_function(view, function->elf_address, &body)) {
        if (!function->elf_address)
            counting->only_inlined = function;
        counting->needs_all_units |= !function->elf_address;
        TRY_ALLOC(map_put(&counting->by_name, hash_name(function->name), function));
        return NULL;
    }

    Dwarf_Die origin = entry_origin(body);
    const char *name = dwarf_function_name(&counting->program->file, &body);
    const enum entry_language language = entry_language(&body);
    /* Without its namespace, a C++ name could be any method's. */
    const bool is_shared = name && (language != LANGUAGE_CXX || has_prefix(name, "_Z"));

    TRY_ALLOC(map_put(&counting->by_origin, (uintptr_t)origin.addr, function));
    TRY_ALLOC(!is_shared || map_put(&counting->by_name, hash_name(name), function));
    /* Other units do not see the body of a global C function, unless they are optimized together. */
    counting->needs_all_units |=
        origin.cu != body.cu || (is_shared && (language != LANGUAGE_C || !entry_flag(&body, DW_AT_external)));
    return NULL;
}

static struct inlined_copies *callee_of(const struct counting *counting, const struct inlined_call *call)
{
    const char *name = call->function ?: "";

    if (counting->only_inlined && name_passes(demangled_filter(counting->only_inlined->name), name))
        return counting->only_inlined;
    return map_get(&counting->by_origin, (uintptr_t)call->origin)
               ?: map_get(&counting->by_name, hash_name(name));
}

static void count_in_function(struct counting *counting, Dwarf_Die *body)
{
    AUTO(inline_tree) struct inline_tree *tree = inline_tree_new(&counting->program->file, body);

    for (size_t i = 1; tree && i < tree->calls.count; i++)
        add_copy(callee_of(counting, &tree->calls.items[i]), tree->calls.items[0].function);
}

/* Searches the units that have a view. A function has a span for each range, in each unit that uses it. */
static struct error *count_in_units(struct counting *counting)
{
    SCOPED(map) struct map seen = {0};
    Dwarf_Die body;

    MAP_FOR_EACH (slot, &counting->program->views) {
        const struct dwarf_view *view = slot->value;

        VECTOR_FOR_EACH (span, &view->functions) {
            if (map_get(&seen, span->owner) || map_get(&seen, ~span->start) ||
                !dwarf_offdie(counting->program->file.own.dwarf, span->owner, &body))
                continue;
            TRY_ALLOC(map_put(&seen, span->owner, counting) && map_put(&seen, ~span->start, counting));
            count_in_function(counting, &body);
        }
    }
    return NULL;
}

static struct error *count_in_dwarf(struct counting *counting, struct inlined_copies *functions, size_t count,
                                    enum inlining_evidence *evidence)
{
    *evidence = INLINING_COMPLETE;
    for (size_t i = 0; i < count; i++)
        TRY(identify(counting, &functions[i]));
    for (size_t i = 0; counting->needs_all_units && i < counting->program->units.count; i++) {
        if (counting->program->units.items[i].owner < MAX_INFO_SIZE)
            dwarf_unit_view(counting->program, counting->program->units.items[i].owner);
        else
            *evidence = INLINING_PARTIAL;
    }
    return count_in_units(counting);
}

static struct error *count_in_go(const struct go_table *table, struct inlined_copies *functions, size_t count)
{
    SCOPED(map) struct map by_name = {0};
    struct go_function caller;

    for (size_t i = 0; i < count; i++)
        TRY_ALLOC(map_put(&by_name, hash_name(functions[i].name), &functions[i]));
    for (size_t i = 0; i < go_table_function_count(table); i++) {
        if (!go_table_function(table, i, &caller))
            continue;

        const size_t calls = go_table_inlined_count(table, &caller);
        const char *callee;
        for (size_t call = 0; call < calls && (callee = go_table_inlined_name(table, &caller, call)); call++)
            add_copy(map_get(&by_name, hash_name(callee)), caller.name);
    }
    return NULL;
}

struct error *inlined_copies_count(struct locator *locator, const struct module *module,
                                   struct inlined_copies *functions, size_t count,
                                   enum inlining_evidence *evidence)
{
    AUTO(go_table) struct go_table *go = go_table_new(module->object);
    SCOPED(counting) struct counting counting = {0};
    const struct object *file;

    *evidence = go ? INLINING_COMPLETE : INLINING_UNKNOWN;
    if (go)
        return count_in_go(go, functions, count);
    for (size_t i = 0; (file = locator_local_file(locator, module, i)) && !object_has_dwarf(file); i++)
        continue;
    counting.program = file ? dwarf_program_open(locator, module, file, false) : NULL;
    return counting.program ? count_in_dwarf(&counting, functions, count, evidence) : NULL;
}
