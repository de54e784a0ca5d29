#include "symbols/address_lookup.h"

#include "base/file.h"
#include "base/interner.h"
#include "base/map.h"
#include "symbols/demangle.h"
#include "symbols/module_symbols.h"

/* Two lines of an answer. The strings are ready to be printed. */
struct place {
    const char *name, *file;
    uint32_t line;
    bool is_last;
};

struct address_lookup {
    struct locator *locator;
    struct naming_options options;
    struct module module;
    struct module_symbols *symbols;
    struct source_lines lines;
    VECTOR(struct place) places;
    struct map prepared; /* by ELF address: the index of its first place, plus 1 */
    struct interner strings;
    struct map shown; /* to those, from the sources' own. Most come up many times, and demangling is slow. */
    struct text scratch;
};

struct error *address_lookup_new(const char *path, struct locator *locator, struct naming_options options,
                                 struct address_lookup **result)
{
    AUTO(address_lookup) struct address_lookup *lookup = malloc(sizeof(*lookup));

    TRY_ALLOC(lookup);
    *lookup = (struct address_lookup){locator, options,
                                      .module = {.path = path, .name = path_base_name(path), .root = -1}};
    TRY(object_open(path, &lookup->module.object));
    lookup->module.build_id = lookup->module.object->build_id;
    TRY_ALLOC(lookup->symbols = module_symbols_new(locator, &lookup->module));
    *result = TAKE(lookup);
    return NULL;
}

void address_lookup_free(struct address_lookup *lookup)
{
    if (!lookup)
        return;
    module_symbols_free(lookup->symbols);
    locator_forget(lookup->locator, &lookup->module);
    object_free(lookup->module.object);
    free(lookup->places.items);
    free(lookup->lines.items);
    map_deinit(&lookup->prepared);
    interner_deinit(&lookup->strings);
    map_deinit(&lookup->shown);
    text_deinit(&lookup->scratch);
    free(lookup);
}

/* Returns NULL if memory ran out. */
static const char *escape(struct address_lookup *lookup, const char *string)
{
    text_clear(&lookup->scratch);
    text_append_escaped(&lookup->scratch, string);
    return lookup->scratch.failed ? NULL : interner_string(&lookup->strings, text_string(&lookup->scratch));
}

/* Like escape(), but cached by the address of `string`, which must live as long as the lookup. */
static const char *show(struct address_lookup *lookup, const char *string, bool demangles)
{
    const uint64_t key = (uintptr_t)string << 1 | demangles;
    const char *shown = map_get(&lookup->shown, key);
    SCOPED(arena) struct arena scratch = {0};

    if (shown)
        return shown;
    shown = escape(lookup, demangles ? demangle(string, &scratch) : string);
    return shown && map_put(&lookup->shown, key, (void *)shown) ? shown : NULL;
}

/* `name` is NULL if memory ran out, and `line` if there is none. */
static bool add_place(struct address_lookup *lookup, const char *name, const struct source_line *line,
                      bool is_last)
{
    const bool has_line = line && line->file && line->line;
    const struct place place = {name, has_line ? show(lookup, line->file, false) : "??",
                                has_line ? line->line : 0, is_last};

    return place.name && place.file && VECTOR_PUSH(&lookup->places, place);
}

/* False if memory ran out. */
static bool add_places(struct address_lookup *lookup, uint64_t elf_address)
{
    const struct source_lines *lines = &lookup->lines;
    const bool demangles = lookup->options.demangle;
    SCOPED(text) struct text special = {0};
    struct function function;

    if (!module_symbols_function(lookup->symbols, elf_address, true, &function))
        return add_place(lookup, "??", NULL, true);
    if (module_symbols_special_name(lookup->symbols, &function, demangles, &special))
        return add_place(lookup, escape(lookup, text_string(&special)), NULL, true);
    module_symbols_lines(lookup->symbols, elf_address, true, &lookup->lines);
    for (size_t i = 0; lookup->options.inlines && i + 1 < lines->count; i++)
        if (!add_place(lookup, show(lookup, lines->items[i].function ?: "??", demangles), &lines->items[i],
                       false))
            return false;
    return add_place(lookup, show(lookup, function.name, demangles),
                     lines->count ? &lines->items[lines->count - 1] : NULL, true);
}

void address_lookup_prepare(struct address_lookup *lookup, uint64_t *elf_addresses, size_t count)
{
    lookup->places.count = 0;
    map_deinit(&lookup->prepared);
    vector_sort_by(elf_addresses, count, sizeof(*elf_addresses), 0);
    for (size_t i = 0; i < count; i++) {
        const uintptr_t first = lookup->places.count;

        if ((!i || elf_addresses[i] != elf_addresses[i - 1]) &&
            (!add_places(lookup, elf_addresses[i]) ||
             !map_put(&lookup->prepared, elf_addresses[i], (void *)(first + 1))))
            return;
    }
}

struct error *address_lookup_describe(struct address_lookup *lookup, uint64_t elf_address, struct text *lines)
{
    if (!map_get(&lookup->prepared, elf_address))
        address_lookup_prepare(lookup, &elf_address, 1);

    const uintptr_t first = (uintptr_t)map_get(&lookup->prepared, elf_address);
    TRY_ALLOC(first);
    for (const struct place *place = &lookup->places.items[first - 1];; place++) {
        text_append(lines, place->name);
        text_append(lines, "\n");
        text_append(lines, place->file);
        text_printf(lines, ":%u\n", place->line);
        if (place->is_last)
            return NULL;
    }
}
