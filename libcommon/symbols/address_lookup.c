#include "symbols/address_lookup.h"

#include "base/file.h"
#include "symbols/demangle.h"
#include "symbols/module_symbols.h"

struct address_lookup {
    struct locator *locator;
    struct naming_options options;
    struct module module;
    struct module_symbols *symbols;
    struct source_lines places;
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
    free(lookup);
}

static void append_place(const struct address_lookup *lookup, const char *name,
                         const struct source_line *place, struct text *lines)
{
    SCOPED(arena) struct arena scratch = {0};
    const bool has_line = place && place->file && place->line;

    text_append_escaped(lines, !name ? "??" : lookup->options.demangle ? demangle(name, &scratch) : name);
    text_append(lines, "\n");
    text_append_escaped(lines, has_line ? place->file : "??");
    text_printf(lines, ":%u\n", has_line ? place->line : 0);
}

void address_lookup_describe(struct address_lookup *lookup, uint64_t elf_address, struct text *lines)
{
    const struct source_lines *places = &lookup->places;
    SCOPED(text) struct text name = {0};
    struct function function;

    if (!module_symbols_function(lookup->symbols, elf_address, true, &function)) {
        append_place(lookup, NULL, NULL, lines);
        return;
    }
    if (module_symbols_special_name(lookup->symbols, &function, lookup->options.demangle, &name)) {
        text_append_escaped(lines, text_string(&name));
        text_append(lines, "\n??:0\n");
        return;
    }
    module_symbols_lines(lookup->symbols, elf_address, true, &lookup->places);
    for (size_t i = 0; lookup->options.inlines && i + 1 < places->count; i++)
        append_place(lookup, places->items[i].function, &places->items[i], lines);
    append_place(lookup, function.name, places->count ? &places->items[places->count - 1] : NULL, lines);
}
