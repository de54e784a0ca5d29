/* A file's global variables by name. Symbols say where they are; DWARF, if any, which is meant and its type.
 */
#include "elf/elf_symbols.h"
#include "probe/compile/site_scopes.h"
#include "probe/types/dwarf_program.h"

/* What the probed function's own unit says of a name. */
struct own_variable {
    bool is_declared;
    bool is_external;
    Dwarf_Die definition; /* `addr` is NULL unless it has a fixed address */
    uint64_t elf_address;
};

static bool address_of(Dwarf_Die *variable, uint64_t *elf_address)
{
    Dwarf_Attribute location, indexed;
    Dwarf_Op *operation;
    size_t count;

    if (!dwarf_attr(variable, DW_AT_location, &location) ||
        dwarf_getlocation(&location, &operation, &count) || count != 1)
        return false;
    *elf_address = operation->number;
    if (operation->atom == DW_OP_addrx &&
        (dwarf_getlocation_attr(&location, operation, &indexed) || dwarf_formaddr(&indexed, elf_address)))
        return false;
    /* The linker leaves 0 for one that it has discarded. */
    return (operation->atom == DW_OP_addr || operation->atom == DW_OP_addrx) && *elf_address;
}

/* A C++ variable in a namespace or a class is defined outside it, by reference to its declaration. */
static bool is_at_file_scope(struct dwarf_view *view, struct dwarf_name *variable)
{
    Dwarf_Attribute link;
    Dwarf_Die declaration;

    if (!dwarf_formref_die(dwarf_attr(&variable->die, DW_AT_specification, &link), &declaration))
        return !variable->scope;
    for (struct dwarf_name *other = NULL; (other = dwarf_next_variable(view, variable->name, other));)
        if (other->die.addr == declaration.addr)
            return !other->scope;
    return false;
}

static struct own_variable find_in_unit(struct dwarf_view *view, const char *name)
{
    struct own_variable own = {0};
    uint64_t elf_address;

    for (struct dwarf_name *entry = NULL;
         view && view->unit.addr && (entry = dwarf_next_variable(view, name, entry));) {
        if (!is_at_file_scope(view, entry))
            continue;
        own.is_declared = true;
        own.is_external |= entry_flag(&entry->die, DW_AT_external);
        if (address_of(&entry->die, &elf_address)) {
            own.definition = entry->die;
            own.elf_address = elf_address;
        }
    }
    return own;
}

/* Counts the variables of that name at different addresses, up to two. */
static size_t count_in_table(const struct object *object, enum elf_table table, const char *name,
                             struct elf_symbol *found)
{
    struct elf_symbol_iterator symbols = elf_symbols(object, table);
    const size_t length = strlen(name);
    size_t count = 0;

    for (struct elf_symbol symbol; count < 2 && elf_symbols_next(&symbols, &symbol);) {
        if ((symbol.type != STT_OBJECT && symbol.type != STT_TLS) || symbol.is_old_version ||
            strncmp(symbol.name, name, length) != 0 || elf_symbol_name_length(symbol.name) != length)
            continue;
        count += !count || symbol.value != found->value;
        *found = symbol;
    }
    return count;
}

static size_t count_symbols(const struct globals *globals, const char *name, bool is_external,
                            struct elf_symbol *found)
{
    const struct module *module = globals->site->module;
    const struct object *file;
    size_t count = 0;

    for (size_t i = 0; !count && (file = locator_file(globals->locator, module, i)); i++) {
        count = count_in_table(file, ELF_SYMTAB, name, found);

        struct elf_symbol_iterator symbols = elf_symbols(file, ELF_SYMTAB);
        while (count > 1 && is_external && elf_symbols_next(&symbols, found))
            if (found->is_public && !strcmp(found->name, name))
                return 1;
    }
    return count ?: count_in_table(module->object, ELF_DYNSYM, name, found);
}

/* Finds the definition at that address or, failing that, a declaration. */
static bool find_description(struct dwarf_view *view, const char *name, const struct elf_symbol *symbol,
                             Dwarf_Die *die)
{
    bool is_declared = false;
    uint64_t elf_address;

    for (struct dwarf_name *entry = NULL; (entry = dwarf_next_variable(view, name, entry));) {
        if (address_of(&entry->die, &elf_address) && elf_address == symbol->value) {
            *die = entry->die;
            return true;
        }
        if (symbol->is_public && !entry->scope && dwarf_hasattr(&entry->die, DW_AT_declaration)) {
            *die = entry->die;
            is_declared = true;
        }
    }
    return is_declared;
}

static const struct type *type_of_symbol(struct dwarf_view *view, const char *name,
                                         const struct elf_symbol *symbol, struct arena *arena)
{
    Dwarf_Die die;

    if (view && find_description(&view->program->whole, name, symbol, &die))
        return dwarf_type_of(view->program, &die);
    return is_integer_size(symbol->size) ? type_integer(symbol->size, false)
                                         : type_array_of(type_builtin("char"), symbol->size, arena);
}

/*
 * A program that uses a library's variable may get a copy of it, and the library's own then goes stale.
 * So it is found as the library's code finds it: through its slot in the GOT, under any of its names.
 */
static bool find_got_slot(const struct object *object, uint64_t elf_address, uint64_t *slot)
{
    struct elf_symbol_iterator symbols = elf_symbols(object, ELF_DYNSYM);
    uint32_t number;

    for (struct elf_symbol symbol; elf_symbols_next(&symbols, &symbol);) {
        if (symbol.value != elf_address || symbol.type != STT_OBJECT ||
            !elf_dynamic_symbol_number(object, symbol.name, &number))
            continue;

        struct reader relocations = relocations_in(object, DT_RELA);
        for (Elf64_Rela relocation; relocations_next(&relocations, &relocation);) {
            *slot = relocation.r_offset;
            if (relocation.r_info == ELF64_R_INFO(number, R_X86_64_GLOB_DAT) ||
                relocation.r_info == ELF64_R_INFO(number, R_AARCH64_GLOB_DAT))
                return true;
        }
    }
    return false;
}

static struct error *find_global(const struct globals *globals, const char *name, struct arena *arena,
                                 struct global *global)
{
    struct own_variable own = find_in_unit(globals->view, name);
    struct elf_symbol symbol = {.value = own.elf_address};
    const size_t count = own.definition.addr ? 1 : count_symbols(globals, name, own.is_external, &symbol);
    uint64_t slot;

    *global = (struct global){0};
    if (symbol.type == STT_TLS)
        global->why_not = "each thread has its own, which a probe cannot find";
    else if (own.is_declared && !own.is_external && !own.definition.addr)
        global->why_not = "the compiler has optimized it out";
    else if (own.is_declared && !count)
        global->why_not = "it is defined in another file; probe a function of that one";
    else if (count > 1)
        global->why_not =
            "several source files have a variable of that name, and nothing says which is meant";
    if (global->why_not || !count)
        return NULL;
    TRY_ALLOC(global->type = own.definition.addr ? dwarf_type_of(globals->view->program, &own.definition)
                                                 : type_of_symbol(globals->view, name, &symbol, arena));
    global->is_indirect = find_got_slot(globals->site->module->object, symbol.value, &slot);
    global->distance = (int64_t)((global->is_indirect ? slot : symbol.value) - globals->site->elf_address);
    return NULL;
}

/* At a return the program counter is in the caller, which may be in another file. So the entry's is kept. */
void scope_bind_globals(struct scope *scope, const struct user_site *site, struct locator *locator)
{
    scope->globals.find = find_global;
    scope->globals.site = site;
    scope->globals.locator = locator;
    scope->globals.origin = (struct binding){
        .name = "the probe's address",
        .type = type_integer(sizeof(uint64_t), false),
        .place = place_of_input(INPUT_REGISTER + REGISTER_PC),
        .pointees = SPACE_USER,
        .at_entry = scope->is_return,
    };
}
