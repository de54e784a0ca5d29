/* libdw splits the data into entries, but leaves each entry's address in the encoding that its CIE names. */
#include "object/function_ranges.h"

#include <dwarf.h>

struct frame_section {
    const struct object *object;
    struct bytes bytes;
    uint64_t elf_address;
    bool is_eh_frame;
};

static uint64_t read_number(struct reader *reader, uint8_t encoding, const struct object *object)
{
    const size_t sizes[] = {[DW_EH_PE_absptr] = object->header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8,
                            [DW_EH_PE_udata2] = 2,
                            [DW_EH_PE_udata4] = 4,
                            [DW_EH_PE_udata8] = 8,
                            [7] = 0};
    const bool is_signed = encoding & DW_EH_PE_signed;

    if ((encoding & 7) == DW_EH_PE_uleb128)
        return is_signed ? (uint64_t)reader_sleb128(reader) : reader_uleb128(reader);
    return is_signed ? (uint64_t)reader_signed(reader, sizes[encoding & 7])
                     : reader_unsigned(reader, sizes[encoding & 7]);
}

/* `reader` is over the whole of `section`. */
static uint64_t read_address(struct reader *reader, uint8_t encoding, const struct frame_section *section)
{
    const uint64_t here = section->elf_address + reader->position;
    const unsigned int relative_to = encoding & 0xf0;

    reader->failed |= relative_to != DW_EH_PE_absptr && relative_to != DW_EH_PE_pcrel;
    return read_number(reader, encoding, section->object) + (relative_to == DW_EH_PE_pcrel ? here : 0);
}

static int read_entry(const struct frame_section *section, Dwarf_Off offset, Dwarf_Off *next,
                      Dwarf_CFI_Entry *entry)
{
    Elf_Data data = {.d_buf = (void *)section->bytes.data, .d_size = section->bytes.size};

    return dwarf_next_cfi(section->object->header.e_ident, &data, section->is_eh_frame, offset, next, entry);
}

/* Each letter of a CIE's augmentation string may have data, and 'R' has the encoding. */
static uint8_t address_encoding(const struct frame_section *section, Dwarf_Off cie_offset)
{
    Dwarf_CFI_Entry entry;
    Dwarf_Off next;

    if (read_entry(section, cie_offset, &next, &entry) || !dwarf_cfi_cie_p(&entry))
        return DW_EH_PE_omit;

    struct reader data =
        reader_at((struct bytes){entry.cie.augmentation_data, entry.cie.augmentation_data_size}, 0);
    for (const char *letter = entry.cie.augmentation; *letter; letter++) {
        if (*letter == 'R')
            return reader_u8(&data);
        if (*letter == 'L')
            reader_u8(&data);
        if (*letter == 'P')
            read_number(&data, reader_u8(&data), section->object);
    }
    return DW_EH_PE_absptr;
}

static struct error *read_section(const struct frame_section *section, struct function_ranges *ranges)
{
    Dwarf_CFI_Entry entry;

    for (Dwarf_Off offset = 0, next;
         section->bytes.size && !read_entry(section, offset, &next, &entry) && next > offset; offset = next) {
        if (dwarf_cfi_cie_p(&entry))
            continue;

        const uint8_t encoding = address_encoding(section, entry.fde.CIE_pointer);
        struct reader reader = reader_at(section->bytes, (uint64_t)(entry.fde.start - section->bytes.data));
        const uint64_t start = read_address(&reader, encoding, section);
        const uint64_t size = read_number(&reader, encoding, section->object);

        /* The linker leaves the entries of discarded functions at address 0. */
        if (!reader.failed && start && size)
            TRY_ALLOC(VECTOR_PUSH(ranges, (struct function_range){start, start + size}));
    }
    return NULL;
}

static struct frame_section find_eh_frame(const struct object *object)
{
    struct frame_section section = {.object = object, .is_eh_frame = true};
    const GElf_Phdr *index = object_segment(object, PT_GNU_EH_FRAME);
    GElf_Shdr header;
    Elf_Scn *named = object_section_named(object, ".eh_frame", &header);

    if (named) {
        section.bytes = object_section_bytes(object, named);
        section.elf_address = header.sh_addr;
    } else if (index) {
        /* With no section headers, .eh_frame_hdr leads to it: a version, three encodings, then its address.
         */
        section.elf_address = index->p_vaddr;
        struct reader reader = reader_at(object_loaded_range(object, index->p_vaddr, 16), 1);
        const uint8_t encoding = reader_u8(&reader);

        reader_take(&reader, 2);
        section.elf_address = read_address(&reader, encoding, &section);
        if (!reader.failed)
            section.bytes = object_loaded_range(object, section.elf_address, UINT64_MAX);
    }
    return section;
}

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct function_range *)a)->start, ((const struct function_range *)b)->start);
}

struct error *function_ranges_read(const struct object *object, struct function_ranges *ranges)
{
    const struct frame_section eh_frame = find_eh_frame(object);
    const struct frame_section debug_frame = {
        .object = object,
        .bytes = object_section_bytes(object, object_section_named(object, ".debug_frame", NULL)),
    };

    TRY(read_section(&eh_frame, ranges));
    TRY(read_section(&debug_frame, ranges));
    VECTOR_SORT(ranges, by_start);
    return NULL;
}

const struct function_range *function_ranges_find(const struct function_ranges *ranges, uint64_t elf_address)
{
    const size_t below = VECTOR_UPPER_BOUND(ranges, start, elf_address);

    return below && elf_address < ranges->items[below - 1].end ? &ranges->items[below - 1] : NULL;
}
