#include "store/elf_draft.h"

void elf_draft_deinit(struct elf_draft *draft)
{
    free(draft->sections.items);
    arena_deinit(&draft->arena);
}

uint32_t elf_draft_put(struct elf_draft *draft, struct draft_section section)
{
    VECTOR_FOR_EACH (old, &draft->sections) {
        if (!strcmp(old->name, section.name)) {
            /* gdb warns unless it finds each loaded section of the program. */
            section.header.sh_flags |= old->header.sh_flags & SHF_ALLOC;
            section.header.sh_addr = old->header.sh_addr;
            *old = section;
            return (uint32_t)(old - draft->sections.items) + 1;
        }
    }
    return VECTOR_PUSH(&draft->sections, section) ? (uint32_t)draft->sections.count : 0;
}

struct error *elf_draft_put_note(struct elf_draft *draft, const char *name, const char *owner, uint32_t type,
                                 struct bytes contents)
{
    const Elf64_Nhdr header = {(uint32_t)strlen(owner) + 1, (uint32_t)contents.size, type};
    const size_t contents_at = sizeof(header) + align_up(header.n_namesz, 4),
                 size = contents_at + align_up(contents.size, 4);
    uint8_t *note = arena_alloc(&draft->arena, size);

    TRY_ALLOC(note);
    memcpy(note, &header, sizeof(header));
    memcpy(note + sizeof(header), owner, header.n_namesz);
    memcpy(note + contents_at, contents.data, contents.size);
    TRY_ALLOC(elf_draft_put(
        draft, (struct draft_section){name, {.sh_type = SHT_NOTE, .sh_addralign = 4}, {note, size}}));
    return NULL;
}

/* The others would point into nothing. They keep their places, since the number of headers says where the
 * first segment can start. */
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

static bool write_section(Elf *elf, struct draft_section *section)
{
    const bool is_empty = section->header.sh_type == SHT_NOBITS;
    Elf_Scn *fresh = elf_newscn(elf);
    Elf_Data *data = fresh ? elf_newdata(fresh) : NULL;

    if (!data)
        return false;
    /* A section's alignment in memory could pad the file by megabytes. */
    section->header.sh_addralign = section->header.sh_addralign >= 8   ? 8
                                   : section->header.sh_addralign >= 4 ? 4
                                                                       : 1;
    data->d_buf = (void *)section->bytes.data;
    data->d_size = is_empty ? section->header.sh_size : section->bytes.size;
    data->d_type = ELF_T_BYTE;
    data->d_align = 1;
    return gelf_update_shdr(fresh, &section->header);
}

static bool write_all(Elf *elf, struct elf_draft *draft, const struct object *model, uint32_t names_number)
{
    GElf_Ehdr header = model->header;

    header.e_shstrndx = (GElf_Half)names_number;
    header.e_phnum = header.e_shnum = 0;
    header.e_phoff = header.e_shoff = 0;
    if (names_number >= SHN_LORESERVE || !gelf_newehdr(elf, header.e_ident[EI_CLASS]) ||
        !gelf_update_ehdr(elf, &header) || !write_segments(elf, model))
        return false;
    VECTOR_FOR_EACH (section, &draft->sections)
        if (!write_section(elf, section))
            return false;
    elf_flagelf(elf, ELF_C_SET, ELF_F_PERMISSIVE);
    return elf_update(elf, ELF_C_WRITE) >= 0;
}

struct error *elf_draft_write(struct elf_draft *draft, const struct object *model, int fd)
{
    SCOPED(text) struct text names = {0};
    const uint32_t number =
        elf_draft_put(draft, (struct draft_section){".shstrtab", .header.sh_type = SHT_STRTAB});

    text_append_bytes(&names, "", 1);
    VECTOR_FOR_EACH (section, &draft->sections) {
        section->header.sh_name = (GElf_Word)names.chars.count;
        text_append_bytes(&names, section->name, strlen(section->name) + 1);
    }
    TRY_ALLOC(number && !names.failed);
    draft->sections.items[number - 1].bytes =
        (struct bytes){(const uint8_t *)names.chars.items, names.chars.count};

    Elf *elf = elf_begin(fd, ELF_C_WRITE, NULL);
    struct error *error = elf && write_all(elf, draft, model, number)
                              ? NULL
                              : error_new("cannot write its symbols: %s", elf_errmsg(-1));
    elf_end(elf);
    return error;
}
