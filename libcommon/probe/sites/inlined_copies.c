#include "probe/sites/inlined_copies.h"

#include <stdio.h>

#include "base/hash.h"
#include "base/map.h"
#include "dwarf/entry.h"
#include "dwarf/file.h"
#include "dwarf/functions.h"
#include "dwarf/sections.h"
#include "probe/sites/name_filter.h"
#include "runtimes/go/pclntab.h"
#include "symbols/demangle.h"

enum {
    MAX_INFO_SIZE = 64 << 20, /* of the units that do not have the function's body; a few seconds' */
};

struct counting {
    struct dwarf_file file;
    struct spans units;
    struct map by_name;    /* by its hash */
    struct map by_origin;  /* by the address of its entry */
    struct map unit_index; /* struct spans of functions, by the offset of a unit that has been indexed */
    struct inlined_copies *only_inlined; /* one that has no symbol, and whose name may be demangled */
    bool needs_all_units;
};

static void counting_deinit(struct counting *counting)
{
    MAP_FOR_EACH (slot, &counting->unit_index)
        free(((struct spans *)slot->value)->items);
    map_deinit_with_values(&counting->unit_index);
    map_deinit(&counting->by_origin);
    map_deinit(&counting->by_name);
    free(counting->units.items);
    dwarf_file_deinit(&counting->file);
}

static uint64_t hash_name(const char *name)
{
    return hash_bytes(name, strlen(name));
}

static void add_copy(struct inlined_copies *function, const char *caller)
{
    SCOPED(arena) struct arena arena = {0};

    if (function && !function->count++)
        snprintf(function->caller, sizeof(function->caller), "%s", demangle(caller ?: "", &arena));
}

/* Leaves `functions` NULL if the unit is damaged. */
static struct error *index_unit(struct counting *counting, uint64_t offset, const struct spans **functions)
{
    Dwarf_Die unit;

    *functions = map_get(&counting->unit_index, offset);
    if (*functions || !dwarf_offdie(counting->file.own.dwarf, offset, &unit))
        return NULL;

    AUTO_FREE struct spans *fresh = calloc(1, sizeof(*fresh));
    TRY_ALLOC(fresh && map_put(&counting->unit_index, offset, fresh));
    if (!dwarf_index_functions(&counting->file, &unit, fresh))
        fresh->count = 0;
    *functions = TAKE(fresh);
    return NULL;
}

static struct error *identify(struct counting *counting, struct inlined_copies *function)
{
    const struct code_span *unit = spans_find(&counting->units, function->elf_address, SPAN_FIRST);
    const struct spans *functions = NULL;
    Dwarf_Die body;

    if (unit)
        TRY(index_unit(counting, unit->owner, &functions));

    const struct code_span *span = functions ? spans_find(functions, function->elf_address, SPAN_LAST) : NULL;
    if (!span || !dwarf_offdie(counting->file.own.dwarf, span->owner, &body)) {
        if (!function->elf_address)
            counting->only_inlined = function;
        counting->needs_all_units |= !function->elf_address;
        TRY_ALLOC(map_put(&counting->by_name, hash_name(function->name), function));
        return NULL;
    }

    Dwarf_Die origin = entry_origin(body);
    const char *name = dwarf_function_name(&counting->file, &body);
    const enum entry_language language = entry_language(&body);
    /* Without its namespace, a C++ name could be any method's. */
    const bool is_shared = name && (language != LANGUAGE_CXX || !strncmp(name, "_Z", strlen("_Z")));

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

    if (counting->only_inlined) {
        const struct name_filter filter = demangled_filter(counting->only_inlined->name);

        if (filter.matches(filter.context, name))
            return counting->only_inlined;
    }
    return map_get(&counting->by_origin, (uintptr_t)call->origin)
               ?: map_get(&counting->by_name, hash_name(name));
}

static void count_in_function(struct counting *counting, Dwarf_Die *body)
{
    AUTO(inline_tree) struct inline_tree *tree = inline_tree_new(&counting->file, body);

    for (size_t i = 1; tree && i < tree->calls.count; i++) {
        const struct inlined_call *call = &tree->calls.items[i];

        add_copy(callee_of(counting, call), tree->calls.items[0].function);
    }
}

/* A function that is in several pieces has a span for each, and a template is described by each unit that
 * uses it. */
static struct error *count_in_units(struct counting *counting)
{
    SCOPED(map) struct map seen = {0};
    Dwarf_Die body;

    MAP_FOR_EACH (slot, &counting->unit_index) {
        const struct spans *functions = slot->value;

        VECTOR_FOR_EACH (span, functions) {
            if (map_get(&seen, span->owner) || map_get(&seen, ~span->start) ||
                !dwarf_offdie(counting->file.own.dwarf, span->owner, &body))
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
    const struct spans *unused;

    *evidence = INLINING_COMPLETE;
    for (size_t i = 0; i < count; i++)
        TRY(identify(counting, &functions[i]));
    for (size_t i = 0; counting->needs_all_units && i < counting->units.count; i++) {
        if (counting->units.items[i].owner < MAX_INFO_SIZE)
            TRY(index_unit(counting, counting->units.items[i].owner, &unused));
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

static const struct object *find_dwarf(struct locator *locator, const struct module *module)
{
    const struct object *file;

    for (size_t i = 0; (file = locator_local_file(locator, module, i)) && !object_has_dwarf(file); i++)
        continue;
    return file;
}

struct error *inlined_copies_count(struct locator *locator, const struct module *module,
                                   struct inlined_copies *functions, size_t count,
                                   enum inlining_evidence *evidence)
{
    AUTO(go_table) struct go_table *go = go_table_new(module->object);
    const struct object *file = find_dwarf(locator, module);
    SCOPED(counting) struct counting counting = {0};

    *evidence = go ? INLINING_COMPLETE : INLINING_UNKNOWN;
    if (go)
        return count_in_go(go, functions, count);
    if (!file || !locator_open_dwarf(locator, module, file, false, &counting.file, &counting.units))
        return NULL;
    return count_in_dwarf(&counting, functions, count, evidence);
}
