#include "elf/elf_symbols.h"

#define GLIBC_ALIAS_PREFIX "__GI_"
#define VERSYM_HIDDEN 0x8000
#define MAX_VERSIONS 0x8000 /* a symbol has 15 bits for its own */

/* Nothing records how many dynamic symbols there are, but the hash table reaches the last. */
static uint64_t count_dynamic_symbols(const struct object *object)
{
    uint64_t table, last = 0;

    if (object_dynamic_entry(object, DT_HASH, &table)) {
        struct reader chain_count = reader_at(object_loaded_range(object, table, 8), 4);

        return reader_u32(&chain_count);
    }
    if (!object_dynamic_entry(object, DT_GNU_HASH, &table))
        return 0;

    struct reader reader = reader_at(object_loaded_range(object, table, UINT64_MAX), 0);
    const uint32_t buckets = reader_u32(&reader);
    const uint32_t first_hashed = reader_u32(&reader);
    const uint32_t bloom_words = reader_u32(&reader);

    reader_take(&reader, 4 + gelf_fsize(object->elf, ELF_T_ADDR, bloom_words, EV_CURRENT));
    for (uint32_t i = 0; i < buckets && !reader.failed; i++) {
        const uint32_t chain_start = reader_u32(&reader);

        last = MAX(last, chain_start);
    }
    if (last < first_hashed)
        return 0;
    reader_take(&reader, (last - first_hashed) * 4);
    while (!(reader_u32(&reader) & 1) && !reader.failed) /* the low bit ends a chain */
        last++;
    return reader.failed ? 0 : last + 1;
}

static void find_by_segments(const struct object *object, struct elf_symbol_iterator *iterator)
{
    uint64_t entries, names, names_size, versions;

    if (!object_dynamic_entry(object, DT_SYMTAB, &entries) ||
        !object_dynamic_entry(object, DT_STRTAB, &names) ||
        !object_dynamic_entry(object, DT_STRSZ, &names_size))
        return;

    const uint64_t count = count_dynamic_symbols(object);
    iterator->entries.bytes =
        object_loaded_range(object, entries, gelf_fsize(object->elf, ELF_T_SYM, count, EV_CURRENT));
    iterator->names = object_loaded_range(object, names, names_size);
    if (object_dynamic_entry(object, DT_VERSYM, &versions))
        iterator->versions.bytes = object_loaded_range(object, versions, count * sizeof(GElf_Versym));
}

struct elf_symbol_iterator elf_symbols(const struct object *object, enum elf_table table)
{
    struct elf_symbol_iterator iterator = {.is_32_bit = object->header.e_ident[EI_CLASS] == ELFCLASS32};
    GElf_Shdr header;
    Elf_Scn *section = object_section_of_type(object, table == ELF_SYMTAB ? SHT_SYMTAB : SHT_DYNSYM, &header);

    if (section) {
        iterator.entries.bytes = object_section_bytes(object, section);
        iterator.names = object_section_bytes(object, elf_getscn(object->elf, header.sh_link));
        if (table == ELF_DYNSYM)
            iterator.versions.bytes =
                object_section_bytes(object, object_section_of_type(object, SHT_GNU_versym, NULL));
    } else if (table == ELF_DYNSYM && !elf_nextscn(object->elf, NULL)) {
        find_by_segments(object, &iterator);
    }
    return iterator;
}

static Elf64_Sym read_entry(struct elf_symbol_iterator *iterator)
{
    Elf64_Sym wide;
    Elf32_Sym narrow;

    if (!iterator->is_32_bit) {
        reader_copy(&iterator->entries, &wide, sizeof(wide));
        return wide;
    }
    reader_copy(&iterator->entries, &narrow, sizeof(narrow));
    return (Elf64_Sym){narrow.st_name,  narrow.st_info,  narrow.st_other,
                       narrow.st_shndx, narrow.st_value, narrow.st_size};
}

bool elf_symbols_next(struct elf_symbol_iterator *iterator, struct elf_symbol *symbol)
{
    while (reader_left(&iterator->entries)) {
        const Elf64_Sym entry = read_entry(iterator);
        const uint16_t version = reader_u16(&iterator->versions);
        const char *name = bytes_string_at(iterator->names, entry.st_name);

        if (entry.st_shndx == SHN_UNDEF || entry.st_shndx == SHN_ABS || !*name)
            continue;

        const char *suffix = name + elf_symbol_name_length(name);
        *symbol = (struct elf_symbol){
            .name = name,
            .value = entry.st_value,
            .size = entry.st_size,
            .version = version & (VERSYM_HIDDEN - 1),
            .type = ELF64_ST_TYPE(entry.st_info),
            .is_weak = ELF64_ST_BIND(entry.st_info) == STB_WEAK,
            .is_public = ELF64_ST_BIND(entry.st_info) != STB_LOCAL &&
                         ELF64_ST_VISIBILITY(entry.st_other) != STV_HIDDEN,
            .is_old_version = (version & VERSYM_HIDDEN) || (suffix[0] == '@' && suffix[1] != '@'),
        };
        return true;
    }
    return false;
}

size_t elf_symbol_name_length(const char *name)
{
    return (size_t)(strchrnul(name, '@') - name);
}

bool elf_imports(const struct object *object, const char *name)
{
    struct elf_symbol_iterator iterator = elf_symbols(object, ELF_DYNSYM);

    while (reader_left(&iterator.entries)) {
        const Elf64_Sym entry = read_entry(&iterator);

        if (entry.st_shndx == SHN_UNDEF && !strcmp(bytes_string_at(iterator.names, entry.st_name), name))
            return true;
    }
    return false;
}

bool elf_symbol_named(const struct object *object, const char *name, bool thorough, struct elf_symbol *symbol)
{
    for (size_t turn = 0; turn <= thorough; turn++)
        for (struct elf_symbol_iterator symbols = elf_symbols(object, turn ? ELF_SYMTAB : ELF_DYNSYM);
             elf_symbols_next(&symbols, symbol);)
            if (!strcmp(symbol->name, name))
                return true;
    return false;
}

bool elf_dynamic_symbol_number(const struct object *object, const char *name, uint32_t *number)
{
    struct elf_symbol_iterator symbols = elf_symbols(object, ELF_DYNSYM);

    for (*number = 0; reader_left(&symbols.entries); ++*number)
        if (!strcmp(bytes_string_at(symbols.names, read_entry(&symbols).st_name), name))
            return true;
    return false;
}

/* Returns what follows `prefix`, or NULL if `name` starts otherwise. */
static const char *skip_prefix(const char *name, const char *prefix)
{
    const size_t length = strlen(prefix);

    return strncmp(name, prefix, length) != 0 ? NULL : name + length;
}

bool is_glibc_alias(const char *name)
{
    return skip_prefix(name, GLIBC_ALIAS_PREFIX);
}

bool is_split_off_part(const char *part, const char *function)
{
    const char *suffix = skip_prefix(skip_prefix(part, GLIBC_ALIAS_PREFIX) ?: part, function);

    return suffix && (skip_prefix(suffix, ".part.") || skip_prefix(suffix, " [clone .part."));
}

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
