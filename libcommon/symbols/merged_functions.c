#include "symbols/merged_functions.h"

#include "base/interner.h"
#include "symbols/demangle.h"
#include "symbols/dwarf_source.h"

/* A list of names, from which those that spell the same function are left out. */
struct distinct_names {
    struct merge merge;
    struct interner seen;
    struct arena scratch;
};

static void distinct_names_deinit(struct distinct_names *names)
{
    interner_deinit(&names->seen);
    arena_deinit(&names->scratch);
}

static bool mentions(struct bytes text, const char *word)
{
    return text.size && memmem(text.data, text.size, word, strlen(word));
}

enum linker linker_of(struct locator *locator, const struct module *module)
{
    enum linker linker = LINKER_MAY_MERGE;
    const struct object *file;

    for (size_t i = 0; (file = locator_local_file(locator, module, i)); i++) {
        const struct bytes comment = object_section_bytes_named(file, ".comment");

        if (object_section_named(file, ".note.gnu.gold-version", NULL))
            return LINKER_GOLD;
        if (comment.size && !mentions(comment, "LLD") && !mentions(comment, "mold"))
            linker = LINKER_NEVER_MERGES;
    }
    return linker;
}

/* Without a version or a suffix such as .isra.0. Up to its hash, a Rust name has dots of its own. */
static size_t stem_length(const char *name)
{
    const char *rust_hash = strstr(name, "17h");
    const size_t skipped = rust_hash ? (size_t)(rust_hash - name) : 0;

    return skipped + strcspn(name + skipped, ".@");
}

/* The variants of a constructor (C1 and C2), or of a destructor, demangle alike. */
static void add_name(struct distinct_names *names, const char *name, struct arena *arena)
{
    const char *stem = arena_copy(&names->scratch, name, stem_length(name));
    const size_t before = names->seen.entries.count;

    if (!stem || !interner_string(&names->seen, demangle(stem, &names->scratch)) ||
        names->seen.entries.count == before)
        return;
    if (names->merge.count >= ARRAY_SIZE(names->merge.names) ||
        (names->merge.names[names->merge.count] = arena_copy(arena, name, strcspn(name, "@"))))
        names->merge.count++;
}

/* C++ and Rust have no way to declare an alias, though allocators make them of new and delete. */
static bool cannot_be_alias(const struct table_symbol *symbol)
{
    const char *name = symbol->name;

    return (has_prefix(name, "_Z") && name[2] != 'n' && name[2] != 'd') || has_prefix(name, "_RN") ||
           has_prefix(name, "_RI");
}

/* The C library gives a function weak names and reserved ones. */
static bool looks_like_alias(const struct table_symbol *symbol)
{
    return !cannot_be_alias(symbol) && (symbol->is_weak || symbol->name[0] == '_');
}

enum proof {
    BY_MANGLING,
    BY_DEFINITION,
    BY_APPEARANCE,
};

static bool is_own_function(const struct table_symbol *symbol, enum proof proof, void *dwarf)
{
    if (symbol->type != STT_FUNC || symbol->is_old_version)
        return false;
    if (cannot_be_alias(symbol) || proof == BY_MANGLING)
        return cannot_be_alias(symbol);
    return proof == BY_DEFINITION ? dwarf_source_defines(dwarf, symbol->name, stem_length(symbol->name))
                                  : !looks_like_alias(symbol);
}

static struct merge merge_of_symbols(const struct function *function, enum proof proof, void *dwarf,
                                     struct arena *arena)
{
    SCOPED(distinct_names) struct distinct_names names = {.merge.is_certain = proof != BY_APPEARANCE};

    for (size_t i = 0; i < function->symbol_count; i++)
        if (is_own_function(&function->symbols[i], proof, dwarf))
            add_name(&names, function->symbols[i].name, arena);
    return names.merge;
}

/* A compiler turns a function into an alias only if no other unit can take its address. */
static bool has_private_symbol(const struct function *function)
{
    for (size_t i = 0; i < function->symbol_count; i++)
        if (!function->symbols[i].is_public && !looks_like_alias(&function->symbols[i]))
            return true;
    return false;
}

static struct merge find_in_symbols(const struct merge_search *search, const struct function *function)
{
    if (function->symbol_count < 2)
        return (struct merge){0};

    const struct merge mangled = merge_of_symbols(function, BY_MANGLING, NULL, search->arena);
    if (mangled.count > 1 || (search->linker == LINKER_NEVER_MERGES && !has_private_symbol(function)))
        return mangled;

    const struct merge apparent = merge_of_symbols(function, BY_APPEARANCE, NULL, search->arena);
    if (apparent.count < 2 && search->linker == LINKER_NEVER_MERGES)
        return apparent;

    void *dwarf = search->dwarf(search->context);
    return dwarf && dwarf_source_can_search(dwarf, function->start)
               ? merge_of_symbols(function, BY_DEFINITION, dwarf, search->arena)
               : apparent;
}

struct merge merge_find(const struct merge_search *search, const struct function *function)
{
    const struct merge by_symbols = find_in_symbols(search, function);
    void *dwarf = search->linker == LINKER_GOLD ? search->dwarf(search->context) : NULL;
    SCOPED(distinct_names) struct distinct_names names = {.merge.is_certain = true};
    AUTO_VECTOR struct name_list described = {0};

    if (dwarf)
        dwarf_source_functions_at(dwarf, function->start, &described);
    VECTOR_FOR_EACH (name, &described)
        add_name(&names, *name, search->arena);
    return names.merge.count > by_symbols.count ? names.merge : by_symbols;
}

void merge_append_name(const struct merge *merge, bool demangles, struct text *name)
{
    SCOPED(arena) struct arena scratch = {0};
    const char *a = demangles ? demangle(merge->names[0], &scratch) : merge->names[0],
               *b = demangles ? demangle(merge->names[1], &scratch) : merge->names[1];
    const bool is_in_order = strcmp(a, b) < 0;

    text_printf(name, "%s [%s %s", is_in_order ? a : b, merge->is_certain ? "merged with" : "or",
                is_in_order ? b : a);
    if (merge->count > 2)
        text_printf(name, " %s %zu more", merge->is_certain ? "and" : "or", merge->count - 2);
    text_append(name, "]");
}
