#include "elf/symbol_versions.h"

#define MAX_VERSIONS 0x8000 /* a symbol has 15 bits for its own */

const char *elf_symbol_version(const struct object *object, const struct elf_symbol *symbol)
{
    const char *suffix = symbol->name + elf_symbol_name_length(symbol->name);
    uint64_t table;

    if (*suffix || symbol->version <= VER_NDX_GLOBAL || !object_dynamic_entry(object, DT_VERDEF, &table))
        return suffix + strspn(suffix, "@");

    Elf64_Verdef definition;
    Elf64_Verdaux name;
    for (size_t i = 0; i < MAX_VERSIONS &&
                       object_read(object, table, &definition, sizeof(definition)) == sizeof(definition);
         i++, table += definition.vd_next) {
        if (definition.vd_ndx == symbol->version &&
            object_read(object, table + definition.vd_aux, &name, sizeof(name)) == sizeof(name))
            return bytes_string_at(elf_symbols(object, ELF_DYNSYM).names, name.vda_name);
        if (!definition.vd_next)
            break;
    }
    return "";
}
