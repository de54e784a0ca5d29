#include "object/layout.h"

static bool is_code(const GElf_Phdr *segment)
{
    return segment->p_type == PT_LOAD && (segment->p_flags & PF_X);
}

/* Returns the next executable segment at or after `*index`, and moves past it; or NULL. */
static const GElf_Phdr *next_code_segment(const struct object *object, size_t *index)
{
    while (*index < object->segments.count)
        if (is_code(&object->segments.items[(*index)++]))
            return &object->segments.items[*index - 1];
    return NULL;
}

bool layout_has_code(const struct object *object)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(object->elf, section));) {
        GElf_Shdr header;

        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR) && header.sh_size)
            return header.sh_type != SHT_NOBITS;
    }
    return next_code_segment(object, &(size_t){0});
}

/* Only .text: the rest of its segment may hold headers and tables that stripping rewrites. */
static bool code_differs(const struct object *a, const struct object *b)
{
    uint8_t ours[16384], theirs[sizeof(ours)];
    GElf_Shdr text;

    if (!object_section_named(a, ".text", &text) && !object_section_named(b, ".text", &text))
        return false;
    for (uint64_t done = 0; done < text.sh_size; done += sizeof(ours)) {
        const size_t size = MIN(sizeof(ours), text.sh_size - done);

        if (object_read(a, text.sh_addr + done, ours, size) != size ||
            object_read(b, text.sh_addr + done, theirs, size) != size)
            return false;
        if (memcmp(ours, theirs, size) != 0)
            return true;
    }
    return false;
}

bool layout_is_same_program(const struct object *a, const struct object *b)
{
    for (size_t i = 0, j = 0;;) {
        const GElf_Phdr *ours = next_code_segment(a, &i), *theirs = next_code_segment(b, &j);

        if (!ours || !theirs)
            return ours == theirs && !(layout_has_code(a) && layout_has_code(b) && code_differs(a, b));
        if (ours->p_vaddr != theirs->p_vaddr || ours->p_memsz != theirs->p_memsz)
            return false;
    }
}

/* Returns the first file offset from `earliest` on at which a linker can put `segment`. */
static uint64_t first_fit(const GElf_Phdr *segment, uint64_t earliest)
{
    return earliest + (segment->p_vaddr - earliest) % MAX(segment->p_align, 1);
}

/* If a section starts the first segment, the file's headers lie before that and not in it. */
static uint64_t first_segment_earliest(const struct object *object, const GElf_Phdr *first)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(object->elf, section));) {
        GElf_Shdr header;

        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_ALLOC) &&
            header.sh_addr == first->p_vaddr)
            return object->header.e_phoff + (uint64_t)object->header.e_phnum * object->header.e_phentsize;
    }
    return 0;
}

static bool rebuilt_code_address(const struct object *object, uint64_t file_offset, uint64_t *elf_address)
{
    /* Where the previous segment ends in the file. For a writable one, we cannot tell how much of it is
     * there. */
    uint64_t least_end = 0, most_end = 0;

    VECTOR_FOR_EACH (segment, &object->segments) {
        if (segment->p_type != PT_LOAD)
            continue;
        if (segment == object_segment(object, PT_LOAD))
            least_end = most_end = first_segment_earliest(object, segment);

        const uint64_t least = first_fit(segment, least_end), most = first_fit(segment, most_end);
        if (is_code(segment) && least == most && file_offset - least < segment->p_memsz) {
            *elf_address = file_offset - least + segment->p_vaddr;
            return true;
        }
        least_end = least + (segment->p_flags & PF_W ? 0 : segment->p_memsz);
        most_end = most + segment->p_memsz;
    }
    return false;
}

bool layout_code_address(const struct object *object, uint64_t file_offset, uint64_t *elf_address)
{
    const GElf_Phdr *segment;

    for (size_t i = 0; (segment = next_code_segment(object, &i));) {
        /* eu-strip leaves the segments as they were, and objcopy empties them. */
        if (segment->p_filesz != segment->p_memsz && !layout_has_code(object))
            return rebuilt_code_address(object, file_offset, elf_address);
        if (file_offset - segment->p_offset < segment->p_filesz) {
            *elf_address = file_offset - segment->p_offset + segment->p_vaddr;
            return true;
        }
    }
    return false;
}
