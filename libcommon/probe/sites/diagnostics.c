/* Says what to probe instead, when a file has no function or USDT probe of the name given. */
#include "elf/elf_symbols.h"
#include "elf/notes.h"
#include "probe/sites/inlined_copies.h"
#include "probe/sites/user_functions.h"
#include "probe/types/suggest.h"
#include "symbols/demangle.h"

/* Returns a symbol's name in the form that `wanted` has: mangled, or with or without parameters. */
static const char *spell_like(const char *wanted, const char *symbol, struct arena *arena)
{
    const char *name = symbol_is_mangled(wanted) ? symbol : demangle(symbol, arena);

    if (name == symbol || strchr(wanted, '(') || strstr(name, "operator(") || strstr(name, ")::"))
        return name;
    return arena_copy(arena, name, strcspn(name, "(")) ?: name;
}

/* Offers the name of each function. True if the wanted one is among them. */
static bool offer_functions(struct locator *locator, const struct module *module,
                            struct suggestion *suggestion)
{
    AUTO(go_table) struct go_table *go = go_table_new(module->object);
    AUTO_VECTOR struct user_functions functions = {0};
    SCOPED(arena) struct arena names = {0};
    const struct function_query query = {.locator = locator, .module = module, .go = go, .names = &names};

    error_free(user_functions_find(&query, &functions));
    VECTOR_FOR_EACH (function, &functions) {
        if (!strcmp(function->name, suggestion->wanted))
            return true;
        suggestion_offer(suggestion, spell_like(suggestion->wanted, function->name, &names));
    }
    return false;
}

static struct error *advise_on_import(const struct probe_spec *spec, const struct module *module)
{
    const struct load_environment environment = {.root = module->root,
                                                 .library_path = getenv("LD_LIBRARY_PATH")};
    struct error *error = error_new("%s only imports %s", module->path, spec->name);
    SCOPED(load_list) struct load_list list = {0};
    struct elf_symbol symbol;

    error_free(load_list_init(&list, environment, module->path));
    VECTOR_FOR_EACH (file, &list.files)
        if (elf_symbol_named(file->object, spec->name, false, &symbol))
            return error_advise(error, "use %c:%s:%s", spec->kind == PROBE_RETURN ? 'r' : 'p',
                                file->object->path, spec->name);
    return error_advise(error, "name the library that defines it");
}

static bool has_symbol_table(struct locator *locator, const struct module *module)
{
    const struct object *file;

    for (size_t i = 0; (file = locator_local_file(locator, module, i)); i++)
        if (object_section_of_type(file, SHT_SYMTAB, NULL))
            return true;
    return object_is_go(module->object);
}

/* Returns NULL unless the function is there, with other versions or other parameters. */
static struct error *advise_on_variants(struct locator *locator, const struct probe_spec *spec,
                                        const struct module *module)
{
    SCOPED(arena) struct arena names = {0};
    SCOPED(text) struct text versions = {0};
    AUTO_VECTOR struct user_functions overloads = {0};
    struct elf_symbol_iterator symbols = elf_symbols(module->object, ELF_DYNSYM);
    const struct name_filter plain = symbol_filter(spec->name), mangled = demangled_filter(spec->name);

    for (struct elf_symbol symbol; spec->version && elf_symbols_next(&symbols, &symbol);) {
        if (!name_passes(plain, symbol.name) && !name_passes(mangled, symbol.name))
            continue;

        const char *version = elf_symbol_version(module->object, &symbol);
        text_printf(&versions, "%s%s%s%s", versions.chars.count ? " or " : "", spec->name,
                    !*version               ? ""
                    : symbol.is_old_version ? "@"
                                            : "@@",
                    version);
    }
    if (versions.chars.count)
        return error_new("%s has no %s%s; use %s", module->path, spec->name, spec->version,
                         text_string(&versions));

    const char *open = strchr(spec->name, '(');
    const char *bare = open ? arena_copy(&names, spec->name, (size_t)(open - spec->name)) : NULL;
    if (bare && *bare)
        error_free(user_functions_find(
            &(struct function_query){
                .locator = locator, .module = module, .filter = demangled_filter(bare), .names = &names},
            &overloads));
    return overloads.count ? error_new("%s has no function %s; did you mean %s?", module->path, spec->name,
                                       demangle(overloads.items[0].name, &names))
                           : NULL;
}

static struct error *advise_on_absence(struct locator *locator, const struct probe_spec *spec,
                                       const struct module *module, const struct suggestion *suggestion)
{
    struct inlined_copies copies = {.name = spec->name};
    enum inlining_evidence evidence;

    TRY(inlined_copies_count(locator, module, &copies, 1, &evidence));
    if (copies.count && has_symbol_table(locator, module))
        return error_new("%s is inlined wherever %s calls it; probe a caller, such as %s", spec->name,
                         module->path, copies.caller);

    struct error *error = error_new("%s has no function %s", module->path, spec->title);
    if (!has_symbol_table(locator, module))
        return suggestion_advise(
            suggestion, error_advise(error, "it is stripped, and --symbols can supply its debug file"), NULL);
    return suggestion_advise(suggestion, error,
                             evidence == INLINING_COMPLETE
                                 ? "{prefix}trace --list shows what can be probed"
                                 : "it may have been inlined; {prefix}trace --list shows what can be probed");
}

static struct error *advise_on_function(struct locator *locator, const struct probe_spec *spec,
                                        const struct user_file_list *files)
{
    const struct module *first = &files->items[0]->module;
    struct suggestion suggestion = {.wanted = spec->name};
    struct elf_symbol symbol;

    VECTOR_FOR_EACH (file, files) {
        const struct module *module = &(*file)->module;

        if (elf_imports(module->object, spec->name))
            return advise_on_import(spec, module);
        if (elf_symbol_named(module->object, spec->name, true, &symbol) &&
            (symbol.type == STT_OBJECT || symbol.type == STT_TLS))
            return error_new("%s is a variable in %s; probe a function that uses it", spec->name,
                             module->path);
        TRY(advise_on_variants(locator, spec, module));
        offer_functions(locator, module, &suggestion);
    }
    return advise_on_absence(locator, spec, first, &suggestion);
}

static struct error *advise_on_usdt(struct locator *locator, const struct probe_spec *spec,
                                    const struct user_file_list *files)
{
    struct suggestion suggestion = {.wanted = spec->name};
    const char *path = files->items[0]->module.path;
    bool has_notes = false;

    VECTOR_FOR_EACH (file, files) {
        struct usdt_iterator notes = usdt_notes((*file)->module.object);

        for (struct usdt_note note; usdt_notes_next(&notes, &note); has_notes = true) {
            if (spec->group && !strcmp(note.name, spec->name) && strcmp(note.provider, spec->group) != 0)
                return error_new("%s has no USDT probe %s:%s; did you mean %s:%s?", (*file)->module.path,
                                 spec->group, spec->name, note.provider, note.name);
            suggestion_offer(&suggestion, note.name);
        }
    }

    struct error *error = has_notes ? error_new("%s has no USDT probe %s", path, spec->name)
                                    : error_new("%s was built without USDT probes", path);
    VECTOR_FOR_EACH (file, files) {
        const struct module *module = &(*file)->module;

        if (offer_functions(locator, module, &(struct suggestion){.wanted = spec->name}))
            return error_advise(error, "probe the function instead: p:%s:%s",
                                strchr(spec->library, '/') ||
                                        strcmp(object_soname(module->object), "libc.so.6") != 0
                                    ? spec->library
                                    : "c",
                                spec->name);
    }
    return suggestion_advise(&suggestion, error,
                             has_notes ? "{prefix}trace --list shows those that it has"
                                       : "use a build that has them, or probe a function with p:");
}

struct error *user_advice(struct locator *locator, const struct probe_spec *spec,
                          const struct user_file_list *files)
{
    return spec->kind == PROBE_USDT ? advise_on_usdt(locator, spec, files)
                                    : advise_on_function(locator, spec, files);
}
