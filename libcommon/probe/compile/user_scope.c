/* The scope of a function or a USDT probe in a program or a library. */
#include "elf/elf_symbols.h"
#include "probe/compile/site_scopes.h"
#include "probe/compile/usdt_operand.h"
#include "probe/types/calling.h"

/* Spaces separate the arguments in a USDT note, except between brackets. */
static size_t argument_length(const char *text)
{
    size_t length = 0;

    for (bool is_inside = false; text[length] && (is_inside || text[length] != ' '); length++)
        is_inside = text[length] == '[' || (is_inside && text[length] != ']');
    return length;
}

/* argument := [ ["-"] size ["f"] "@" ] operand. Leaves `type` as it is if there is no size. */
static struct place parse_argument(char *text, struct usdt_symbols symbols, const struct type **type)
{
    if (strchr(text, '@')) {
        const bool is_signed = skip_prefix(&text, "-");
        uint64_t size;

        if (!take_number(&text, &size) || !is_integer_size(size))
            return place_nowhere(USDT_UNREADABLE);
        if (!skip_prefix(&text, "@"))
            return place_nowhere(*text == 'f' ? "it is a floating-point number" : USDT_UNREADABLE);
        *type = type_integer(size, is_signed);
    }
    return usdt_operand(text, symbols);
}

/* Counts the different addresses that have this name, up to two. */
static size_t count_addresses(const struct object *object, enum elf_table table, const char *name,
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

bool usdt_find_symbol(struct usdt_symbols symbols, const char *name, int64_t *distance)
{
    const struct module *module = symbols.site->module;
    const struct object *object;
    uint64_t elf_address = 0;
    size_t count = 0;

    for (size_t i = 0; !count && (object = locator_file(symbols.locator, module, i)); i++)
        count = count_addresses(object, ELF_SYMTAB, name, &elf_address);
    if (!count)
        count = count_addresses(module->object, ELF_DYNSYM, name, &elf_address);
    *distance = (int64_t)(elf_address - symbols.site->elf_address);
    return count == 1;
}

static struct error *bind_usdt_arguments(struct scope *scope, const struct user_site *site,
                                         struct locator *locator)
{
    const char *text = site->arguments ?: "";

    for (size_t i = 0; i < VM_MAX_ARGUMENTS; i++) {
        text += strspn(text, " ");

        const size_t length = argument_length(text);
        char *argument = arena_copy(&scope->arena, text, length);
        struct binding binding = {
            .name = arena_printf(&scope->arena, "arg%zu", i + 1),
            .type = type_integer(sizeof(uint64_t), false),
            .place = place_nowhere(length ? USDT_UNREADABLE : "the probe has fewer arguments"),
            .pointees = SPACE_USER,
            .is_declared = length,
        };

        TRY_ALLOC(argument);
        if (length && length < USDT_MAX_OPERAND)
            binding.place = parse_argument(argument, (struct usdt_symbols){site, locator}, &binding.type);
        TRY(scope_bind(scope, binding));
        text += length;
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
    if (with_dwarf) {
        TRY(scope_bind_from_dwarf(scope, site, types));
        scope_bind_globals(scope, site, types->locator);
    } else {
        scope->kernel_types = NULL;
    }
    /* Last, so that on entry a parameter may have that name. */
    return scope->is_return ? NULL : scope_bind_result(scope, calling_result(), SPACE_USER);
}
