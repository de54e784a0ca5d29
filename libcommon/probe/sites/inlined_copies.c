#include "probe/sites/inlined_copies.h"

#include <stdio.h>

#include "base/map.h"
#include "dwarf/entry.h"
#include "dwarf/sections.h"
#include "probe/sites/name_filter.h"
#include "probe/syntax/words.h"
#include "runtimes/go/pclntab.h"
#include "symbols/demangle.h"
#include "symbols/dwarf_source.h"

enum {
    MAX_INFO_SIZE = 64 << 20, /* of .debug_info that is searched for callers: a few seconds' work */
};

struct counting {
    void *dwarf;                         /* a dwarf_source */
    struct map by_name;                  /* by its hash */
    struct map by_origin;                /* by the address of its entry */
    struct inlined_copies *only_inlined; /* one that has no symbol, and whose name may be demangled */
    bool needs_all_units;
};

static void counting_deinit(struct counting *counting)
{
    map_deinit(&counting->by_origin);
    map_deinit(&counting->by_name);
    dwarf_source.close(counting->dwarf);
}

static void add_copy(struct inlined_copies *function, const char *caller)
{
    SCOPED(arena) struct arena arena = {0};

    if (function && !function->count++)
        snprintf(function->caller, sizeof(function->caller), "%s", demangle(caller ?: "", &arena));
}

static enum entry_language language_of(const struct die *die)
{
    struct die root;
    uint64_t code;

    return die_of_unit(die->unit, &root) && die_number(&root, DW_AT_language, &code) ? language_of_code(code)
                                                                                     : LANGUAGE_OTHER;
}

static struct error *identify(struct counting *counting, struct inlined_copies *function)
{
    struct die body;

    if (!dwarf_source_function_at(counting->dwarf, function->elf_address, &body)) {
        if (!function->elf_address)
            counting->only_inlined = function;
        counting->needs_all_units |= !function->elf_address;
        TRY_ALLOC(map_put(&counting->by_name, hash_name(function->name), function));
        return NULL;
    }

    const struct die origin = die_origin(body);
    const char *name = dwarf_function_name(&body);
    const enum entry_language language = language_of(&body);
    /* Without its namespace, a C++ name could be any method's. */
    const bool is_shared = name && (language != LANGUAGE_CXX || has_prefix(name, "_Z"));

    TRY_ALLOC(map_put(&counting->by_origin, (uintptr_t)die_identity(&origin), function));
    TRY_ALLOC(!is_shared || map_put(&counting->by_name, hash_name(name), function));
    /* Other units do not see the body of a global C function, unless they are optimized together. */
    counting->needs_all_units |=
        origin.unit != body.unit ||
        (is_shared && (language != LANGUAGE_C || !die_integrate(&body, DW_AT_external, &(struct die){0})));
    return NULL;
}

static struct inlined_copies *callee_of(const struct counting *counting, const struct inline_tree *tree,
                                        size_t index)
{
    const char *name = inline_tree_name(tree, index) ?: "";

    if (counting->only_inlined && name_passes(demangled_filter(counting->only_inlined->name), name))
        return counting->only_inlined;
    return map_get(&counting->by_origin, (uintptr_t)tree->calls.items[index].origin)
               ?: map_get(&counting->by_name, hash_name(name));
}

static void count_in_function(void *counting, const struct inline_tree *tree)
{
    const char *caller = inline_tree_name(tree, 0);

    for (size_t i = 1; i < tree->calls.count; i++)
        add_copy(callee_of(counting, tree, i), caller);
}

static struct error *count_in_dwarf(struct counting *counting, struct inlined_copies *functions, size_t count,
                                    enum inlining_evidence *evidence)
{
    for (size_t i = 0; i < count; i++)
        TRY(identify(counting, &functions[i]));

    const bool has_all_units =
        !counting->needs_all_units || dwarf_source_read_units(counting->dwarf, MAX_INFO_SIZE);
    bool is_whole;

    TRY(dwarf_source_visit_trees(counting->dwarf, count_in_function, counting, &is_whole));
    if (is_whole)
        *evidence = has_all_units ? INLINING_COMPLETE : INLINING_PARTIAL;
    return NULL;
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
    counting.dwarf = file ? dwarf_source_open_file(locator, module, file) : NULL;
    return counting.dwarf ? count_in_dwarf(&counting, functions, count, evidence) : NULL;
}
