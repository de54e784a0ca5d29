#include "store/extract.h"

#include <fcntl.h>

#include "base/arena.h"
#include "dwarf/sections.h"
#include "dwarf/split.h"
#include "elf/elf_symbols.h"
#include "elf/plt.h"
#include "elf/return_sites.h"
#include "runtimes/go/pclntab.h"

#define MAX_INLINE_TREE_BYTES (256 << 20)
#define MAX_SECTION_NAME 256

struct output_section {
    const char *name;
    GElf_Shdr header;
    struct bytes bytes; /* none for SHT_NOBITS */
};

/* An ELF file that is being built from the sections of others, which must outlive it. All zeros is empty. */
struct elf_builder {
    VECTOR(struct output_section) sections; /* from number 1 on */
    struct arena arena;
};

static void elf_builder_deinit(struct elf_builder *builder)
{
    free(builder->sections.items);
    arena_deinit(&builder->arena);
}

/* Replaces the section of that name, or else appends one. Returns its index; 0 if memory ran out. */
static uint32_t put_section(struct elf_builder *builder, const char *name, GElf_Shdr header,
                            struct bytes bytes)
{
    struct output_section section = {name, header, bytes};

    VECTOR_FOR_EACH (old, &builder->sections) {
        if (!strcmp(old->name, section.name)) {
            /* gdb warns unless it finds each loaded section of the program. */
            section.header.sh_flags |= old->header.sh_flags & SHF_ALLOC;
            section.header.sh_addr = old->header.sh_addr;
            *old = section;
            return (uint32_t)(old - builder->sections.items) + 1;
        }
    }
    return VECTOR_PUSH(&builder->sections, section) ? (uint32_t)builder->sections.count : 0;
}

/* Adds a section that holds one note. */
static struct error *put_note(struct elf_builder *builder, const char *name, const char *owner, uint32_t type,
                              struct bytes contents)
{
    const Elf64_Nhdr header = {(uint32_t)strlen(owner) + 1, (uint32_t)contents.size, type};
    const size_t contents_at = sizeof(header) + align_up(header.n_namesz, 4),
                 size = contents_at + align_up(contents.size, 4);
    uint8_t *note = arena_alloc(&builder->arena, size);

    TRY_ALLOC(note);
    memcpy(note, &header, sizeof(header));
    memcpy(note + sizeof(header), owner, header.n_namesz);
    memcpy(note + contents_at, contents.data, contents.size);
    TRY_ALLOC(put_section(builder, name, (GElf_Shdr){.sh_type = SHT_NOTE, .sh_addralign = 4},
                          (struct bytes){note, size}));
    return NULL;
}

/*
 * Segments other than PT_LOAD would point to nothing, so they become PT_NULL. They are not dropped, since the
 * number of program headers says where the first segment can start.
 */
static bool write_segments(Elf *elf, const struct object *model)
{
    if (model->segments.count && !gelf_newphdr(elf, model->segments.count))
        return false;
    for (size_t i = 0; i < model->segments.count; i++) {
        GElf_Phdr segment = model->segments.items[i];

        if (!gelf_update_phdr(elf, (int)i,
                              segment.p_type == PT_LOAD ? &segment : &(GElf_Phdr){.p_type = PT_NULL}))
            return false;
    }
    return true;
}

static bool write_section(Elf *elf, struct output_section *section)
{
    const bool is_empty = section->header.sh_type == SHT_NOBITS;
    const uint64_t alignment = section->header.sh_addralign;
    Elf_Scn *fresh = elf_newscn(elf);
    Elf_Data *data = fresh ? elf_newdata(fresh) : NULL;

    if (!data)
        return false;
    /* A section's alignment in memory could pad the file by megabytes. */
    section->header.sh_addralign = alignment >= 8 ? 8 : alignment >= 4 ? 4 : 1;
    data->d_buf = (void *)section->bytes.data;
    data->d_size = is_empty ? section->header.sh_size : section->bytes.size;
    data->d_type = ELF_T_BYTE;
    data->d_align = 1;
    return gelf_update_shdr(fresh, &section->header);
}

static bool write_all(Elf *elf, struct elf_builder *builder, const struct object *model,
                      uint32_t names_number)
{
    GElf_Ehdr header = model->header;

    header.e_shstrndx = (GElf_Half)names_number;
    header.e_phnum = header.e_shnum = 0;
    header.e_phoff = header.e_shoff = 0;
    if (names_number >= SHN_LORESERVE || !gelf_newehdr(elf, header.e_ident[EI_CLASS]) ||
        !gelf_update_ehdr(elf, &header) || !write_segments(elf, model))
        return false;
    VECTOR_FOR_EACH (section, &builder->sections)
        if (!write_section(elf, section))
            return false;
    elf_flagelf(elf, ELF_C_SET, ELF_F_PERMISSIVE);
    return elf_update(elf, ELF_C_WRITE) >= 0;
}

/* Writes it to `fd`, with the header and the loaded segments of `model`. */
static struct error *write_elf(struct elf_builder *builder, const struct object *model, int fd)
{
    SCOPED(text) struct text names = {0};
    const uint32_t number =
        put_section(builder, ".shstrtab", (GElf_Shdr){.sh_type = SHT_STRTAB}, (struct bytes){0});

    text_append_bytes(&names, "", 1);
    VECTOR_FOR_EACH (section, &builder->sections) {
        section->header.sh_name = (GElf_Word)names.chars.count;
        text_append_bytes(&names, section->name, strlen(section->name) + 1);
    }
    TRY_ALLOC(number && !names.failed);
    builder->sections.items[number - 1].bytes =
        (struct bytes){(const uint8_t *)names.chars.items, names.chars.count};

    Elf *elf = elf_begin(fd, ELF_C_WRITE, NULL);
    struct error *error = elf && write_all(elf, builder, model, number)
                              ? NULL
                              : error_new("cannot write its symbols: %s", elf_errmsg(-1));
    elf_end(elf);
    return error;
}

static bool has_functions(const struct object *file, enum elf_table table)
{
    struct elf_symbol symbol;

    for (struct elf_symbol_iterator symbols = elf_symbols(file, table); elf_symbols_next(&symbols, &symbol);)
        if (symbol.type == STT_FUNC || symbol.type == STT_GNU_IFUNC)
            return true;
    return false;
}

enum symbol_rank rank_of_file(const struct object *file, bool with_go_table)
{
    /* What dwz has moved out of several files may be only strings. */
    if (object_has_dwarf(file) || (!file->segments.count && object_section_named(file, ".debug_str", NULL)))
        return RANK_DEBUG_INFO;

    AUTO(go_table) struct go_table *go = with_go_table ? go_table_new(file) : NULL;
    if (go)
        return RANK_GOPCLNTAB;
    if (has_functions(file, ELF_SYMTAB) || object_section_named(file, ".gnu_debugdata", NULL))
        return RANK_SYMBOL_TABLE;
    return has_functions(file, ELF_DYNSYM) ? RANK_DYNAMIC_SYMBOL_TABLE : RANK_NONE;
}

enum symbol_rank rank_of_inputs(const struct symbol_inputs *inputs)
{
    const enum symbol_rank own = rank_of_file(inputs->program, inputs->with_go_table),
                           other = rank_of_file(inputs->symbols, false);

    return MAX(own, other);
}

struct entry_state state_of_symbols(int fd)
{
    AUTO(object) struct object *file = NULL;

    error_free(object_from_fd(fd, &file));
    if (!file || object_is_truncated(file))
        return (struct entry_state){0};
    return (struct entry_state){.exists = true,
                                .rank = rank_of_file(file, true),
                                .split_units = split_bundle_count(file),
                                .lacks_metadata = true};
}

static bool is_needed(const char *name, const GElf_Shdr *header)
{
    static const char *const needed[] = {
        ".strtab",          ".gnu_debugaltlink",      ".gnu_debugdata", ".note.gnu.build-id",
        ".note.go.buildid", ".note.gnu.gold-version", ".comment",       RETURN_SITES_SECTION,
        PLT_LIST_SECTION};

    for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
        if (!strcmp(name, needed[i]))
            return true;
    return header->sh_type == SHT_SYMTAB || header->sh_type == SHT_SYMTAB_SHNDX ||
           (!(header->sh_flags & SHF_ALLOC) && (has_prefix(name, ".debug_") || has_prefix(name, ".zdebug_")));
}

/* Every section keeps its number, which symbols refer to. Compressed ones stay so. */
static struct error *copy_sections(struct elf_builder *builder, const struct object *file)
{
    size_t names = 0;

    elf_getshdrstrndx(file->elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        struct output_section copy = {0};

        if (!gelf_getshdr(section, &copy.header))
            return error_new("its section headers are damaged");
        copy.name = elf_strptr(file->elf, names, copy.header.sh_name) ?: "";
        /* Names may overlap in the original's string table, but not in the copy's. */
        if (strnlen(copy.name, MAX_SECTION_NAME) == MAX_SECTION_NAME)
            copy.name = "";
        if (copy.header.sh_type == SHT_NOBITS || !is_needed(copy.name, &copy.header)) {
            copy.header.sh_type = SHT_NOBITS;
            copy.header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
        } else if ((copy.bytes = object_range(file, copy.header.sh_offset, copy.header.sh_size)).size !=
                   copy.header.sh_size) {
            return error_new(
                "its section %s %s", copy.name,
                file->cache->budget.has_refused
                    ? "is too large for the memory that it may take; see LIMITS in wholestack-symbols(7)"
                    : "is cut short, or was changed meanwhile");
        }
        TRY_ALLOC(VECTOR_PUSH(&builder->sections, copy));
    }
    /* Without this, a file that has no sections would pass for a program. */
    const GElf_Shdr text = {.sh_type = SHT_NOBITS, .sh_flags = SHF_ALLOC | SHF_EXECINSTR, .sh_size = 1};
    if (!builder->sections.count && file->segments.count)
        TRY_ALLOC(put_section(builder, ".text", text, (struct bytes){0}));
    return NULL;
}

static struct error *put_dynamic_symbols(struct elf_builder *builder, const struct object *program)
{
    const struct elf_symbol_iterator symbols = elf_symbols(program, ELF_DYNSYM);

    if (!symbols.entries.bytes.size)
        return NULL;

    const uint32_t names = put_section(builder, ".dynstr", (GElf_Shdr){.sh_type = SHT_STRTAB}, symbols.names);
    const GElf_Shdr header = {.sh_type = SHT_DYNSYM,
                              .sh_link = names,
                              .sh_info = 1,
                              .sh_addralign = 8,
                              .sh_entsize = gelf_fsize(program->elf, ELF_T_SYM, 1, EV_CURRENT)};
    const uint32_t table = put_section(builder, ".dynsym", header, symbols.entries.bytes);
    const GElf_Shdr versions = {
        .sh_type = SHT_GNU_versym, .sh_link = table, .sh_addralign = 4, .sh_entsize = sizeof(GElf_Versym)};

    TRY_ALLOC(names && table);
    if (symbols.versions.bytes.size)
        TRY_ALLOC(put_section(builder, ".gnu.version", versions, symbols.versions.bytes));
    return NULL;
}

/*
 * Finds the range that holds the inline trees of a .gopclntab. With `buffer`, copies only those, so that the
 * program's constants between them stay zeros.
 */
static void visit_calls(const struct go_table *table, uint64_t *start, uint64_t *end, uint8_t *buffer)
{
    for (size_t i = 0; i < go_table_function_count(table); i++) {
        struct go_function function;
        uint64_t address;
        const uint64_t size =
            go_table_function(table, i, &function) ? go_table_calls(table, &function, &address) : 0;

        if (!size || address + size < address)
            continue;
        if (buffer && !go_table_read_calls(table, address, buffer + (address - *start), size))
            memset(buffer + (address - *start), 0, size);
        *start = MIN(*start, address);
        *end = MAX(*end, address + size);
    }
}

static struct error *put_go_table(struct elf_builder *builder, const struct object *program,
                                  const struct go_table *table)
{
    const struct go_image *image = go_table_image(table);
    uint64_t start = UINT64_MAX, end = 0;

    visit_calls(table, &start, &end, NULL);

    const uint64_t most = MIN(MAX_INLINE_TREE_BYTES, object_size_to_scan(program));
    const uint64_t size = end && end - start <= most ? end - start : 0,
                   words[] = {image->text, image->data, size ? start : 0};
    uint8_t *extras = arena_alloc(&builder->arena, sizeof(words) + size);
    const GElf_Shdr header = {.sh_type = SHT_PROGBITS, .sh_addralign = 8};

    TRY_ALLOC(extras);
    memcpy(extras, words, sizeof(words));
    if (size)
        visit_calls(table, &start, &end, extras + sizeof(words));
    TRY_ALLOC(put_section(builder, ".gopclntab", header, image->table) &&
              put_section(builder, GO_EXTRAS_SECTION, header, (struct bytes){extras, sizeof(words) + size}));
    return NULL;
}

/* Adds what symbolization would otherwise read from the code: return sites and PLT stubs. */
static struct error *put_code_tables(struct elf_builder *builder, const struct object *program)
{
    const GElf_Shdr header = {.sh_type = SHT_PROGBITS};
    SCOPED(text) struct text list = {0};
    struct bytes sites;

    TRY(return_sites_extract(program, &builder->arena, &sites));
    TRY_ALLOC(!sites.size || put_section(builder, RETURN_SITES_SECTION, header, sites));
    plt_list(program, &list);

    const struct bytes stubs = {arena_copy(&builder->arena, text_string(&list), list.chars.count),
                                list.chars.count};
    TRY_ALLOC(!list.failed && stubs.data);
    TRY_ALLOC(!stubs.size || put_section(builder, PLT_LIST_SECTION, header, stubs));
    return NULL;
}

static struct error *put_ids(struct elf_builder *builder, const struct object *program)
{
    const struct bytes gnu = object_note(program, "GNU", NT_GNU_BUILD_ID),
                       go = object_note(program, "Go", NOTE_GO_BUILD_ID);
    const struct identity identity = object_identity(program);

    if (gnu.size)
        TRY(put_note(builder, ".note.gnu.build-id", "GNU", NT_GNU_BUILD_ID, gnu));
    if (go.size)
        TRY(put_note(builder, ".note.go.buildid", "Go", NOTE_GO_BUILD_ID, go));
    if (identity.has_hash)
        TRY(put_note(builder, ".note.wholestack", OWN_NOTE_OWNER, NOTE_ORIGINAL_HASH,
                     (struct bytes){identity.hash, sizeof(identity.hash)}));
    return NULL;
}

struct error *extract_symbols(const struct symbol_inputs *inputs, int fd)
{
    /* Beside DWARF, .gopclntab discloses nothing more, and frames are named from it. */
    const bool with_go_table =
        inputs->with_go_table || rank_of_file(inputs->symbols, false) == RANK_DEBUG_INFO;
    AUTO(go_table) struct go_table *go = with_go_table ? go_table_new(inputs->program) : NULL;
    AUTO(object) struct object *symbols = NULL;
    SCOPED(elf_builder) struct elf_builder builder = {0};

    /* Opened again, since reading a compressed section changes its header in memory. */
    if (!object_is_intact(inputs->symbols))
        return error_new("it has been overwritten");
    TRY(object_from_fd(fcntl(inputs->symbols->fd, F_DUPFD_CLOEXEC, 0), &symbols));
    TRY(copy_sections(&builder, symbols));
    TRY(put_dynamic_symbols(&builder, inputs->program));
    if (go)
        TRY(put_go_table(&builder, inputs->program, go));
    if (inputs->split_units)
        TRY_ALLOC(put_section(&builder, SPLIT_BUNDLE_SECTION, (GElf_Shdr){.sh_type = SHT_PROGBITS},
                              inputs->split_bundle));
    TRY(put_code_tables(&builder, inputs->program));
    TRY(put_ids(&builder, inputs->program));
    return write_elf(&builder, inputs->program, fd);
}
