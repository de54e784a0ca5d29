/* The scope of a function or a USDT probe in a program or a library. */
#include <stdio.h>

#include "elf/elf_symbols.h"
#include "probe/compile/site_scopes.h"
#include "probe/compile/usdt_operand.h"
#include "probe/types/calling.h"

struct usdt_argument {
    const struct type *type;
    struct place place;
};

static const char unreadable[] = USDT_UNREADABLE;

/* Spaces part the arguments, except between brackets. */
static size_t argument_length(const char *text)
{
    size_t length = 0;

    for (bool is_inside = false; text[length] && (is_inside || text[length] != ' '); length++)
        is_inside = text[length] == '[' || (is_inside && text[length] != ']');
    return length;
}

/* Takes the next argument from `text`, such as "-4@%edi 8@-16(%rbp)". False at the end. */
static bool usdt_next_argument(const char **text, struct usdt_symbols symbols, struct usdt_argument *argument)
{
    const char *start = *text + strspn(*text, " ");
    const size_t length = argument_length(start);
    char copy[USDT_MAX_OPERAND], *operand = copy;

    *text = start + length;
    *argument = (struct usdt_argument){type_integer(sizeof(uint64_t), false), place_nowhere(unreadable)};
    if (!length || length >= sizeof(copy))
        return length;
    memcpy(copy, start, length);
    copy[length] = '\0';
    if (strchr(copy, '@')) {
        const bool is_signed = take(&operand, '-');
        uint64_t size;

        if (!take_number(&operand, &size) || size > sizeof(uint64_t) || __builtin_popcountll(size) != 1)
            return true;
        if (take(&operand, 'f'))
            argument->place.why = "it is a floating-point number";
        if (!take(&operand, '@') || argument->place.why != unreadable)
            return true;
        argument->type = type_integer(size, is_signed);
    }
    argument->place = usdt_operand(operand, symbols);
    return true;
}

struct symbol_search {
    const struct user_site *site;
    struct locator *locator;
};

/* Counts the places that have this name, up to two. */
static size_t count_places(const struct object *object, enum elf_table table, const char *name,
                           uint64_t *elf_address)
{
    struct elf_symbol_iterator symbols = elf_symbols(object, table);
    const size_t length = strlen(name);
    size_t count = 0;

    for (struct elf_symbol symbol; count < 2 && elf_symbols_next(&symbols, &symbol);) {
        if (symbol.type == STT_TLS || strncmp(symbol.name, name, length) != 0 ||
            elf_symbol_name_length(symbol.name) != length)
            continue;
        count += !count || symbol.value != *elf_address;
        *elf_address = symbol.value;
    }
    return count;
}

static bool find_symbol(const void *context, const char *name, int64_t *distance)
{
    const struct symbol_search *search = context;
    const struct module *module = search->site->module;
    const struct object *object;
    uint64_t elf_address = 0;
    size_t count = 0;

    for (size_t i = 0; !count && (object = locator_file(search->locator, module, i)); i++)
        count = count_places(object, ELF_SYMTAB, name, &elf_address);
    if (!count)
        count = count_places(module->object, ELF_DYNSYM, name, &elf_address);
    *distance = (int64_t)(elf_address - search->site->elf_address);
    return count == 1;
}

static struct error *bind_usdt_arguments(struct scope *scope, const struct user_site *site,
                                         struct locator *locator)
{
    const struct symbol_search search = {.site = site, .locator = locator};
    const char *text = site->arguments ?: "";

    for (size_t i = 0; i < VM_MAX_ARGUMENTS; i++) {
        struct usdt_argument argument;
        const bool exists = usdt_next_argument(&text, (struct usdt_symbols){find_symbol, &search}, &argument);
        char name[32];

        snprintf(name, sizeof(name), "arg%zu", i + 1);
        TRY(scope_bind(scope,
                       (struct binding){
                           .name = name,
                           .type = argument.type,
                           .place = exists ? argument.place : place_nowhere("the probe has fewer arguments"),
                           .pointees = SPACE_USER,
                           .is_declared = exists,
                       }));
    }
    return NULL;
}

static struct place unless_cloned(const struct user_site *site, struct place place)
{
    return site->is_clone ? place_nowhere("the compiler has specialized the function, and may have moved it; "
                                          "use a parameter's name, or probe the copy by its own")
                          : place;
}

static struct error *bind_function_arguments(struct scope *scope, const struct user_site *site)
{
    const size_t count = site->is_go ? CALLING_GO_ARGUMENTS : CALLING_ARGUMENTS;

    scope->takes_signature = true;
    for (size_t i = 0; i < count; i++) {
        struct place place =
            site->is_go ? calling_go_argument(i, site->go_uses_registers) : calling_argument(i);

        if (place.kind == PLACE_MEMORY && !site->is_at_entry)
            place =
                place_nowhere("it is on the stack, which has moved since the function's first instruction");
        TRY(scope_bind_argument(scope, i, unless_cloned(site, place), SPACE_USER));
    }
    return NULL;
}

struct error *scope_for_user_site(struct scope *scope, const struct user_site *site, struct user_types *types,
                                  bool with_dwarf)
{
    TRY(site->provider ? bind_usdt_arguments(scope, site, types->locator)
                       : bind_function_arguments(scope, site));
    TRY(scope_bind_registers(scope, SPACE_USER, NULL));
    if (scope->is_return)
        TRY(scope_bind_result(scope, unless_cloned(site, calling_result()), SPACE_USER));
    if (with_dwarf)
        TRY(scope_bind_from_dwarf(scope, site, types));
    else
        scope->kernel_types = NULL; /* or the kernel's `struct request` would pass for the program's */
    /* Last, so that on entry a parameter may have that name. */
    return scope->is_return ? NULL : scope_bind_result(scope, calling_result(), SPACE_USER);
}
