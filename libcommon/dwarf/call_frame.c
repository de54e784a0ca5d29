#include "dwarf/call_frame.h"

#include <dwarf.h>

#include "dwarf/sections.h"

enum {
    MAX_ENTRY_SIZE = 1 << 20, /* each frame in a function may cost a pass over its entry */
    MAX_AUGMENTATION = 8,
    INDEX_HEADER_SIZE = 24, /* at most */
    INDEX_ROW_SIZE = 8,
};

static uint64_t read_encoded(const struct frame_section *section, struct reader *reader, uint8_t encoding)
{
    const size_t sizes[] = {[DW_EH_PE_absptr] = section->word_size,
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

uint64_t frame_read_address(const struct frame_section *section, struct reader *reader, uint8_t encoding)
{
    const uint64_t here = section->elf_address + reader->position;
    const unsigned int relative_to = encoding & 0xf0;

    reader->failed |= relative_to != DW_EH_PE_absptr && relative_to != DW_EH_PE_pcrel;
    return read_encoded(section, reader, encoding) + (relative_to == DW_EH_PE_pcrel ? here : 0);
}

static uint8_t word_size_of(const struct object *object)
{
    return object->header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
}

/* What .eh_frame_hdr starts with. Members that cannot be read are 0. */
struct index_header {
    uint64_t elf_address;
    uint64_t eh_frame;
    uint64_t rows;
    uint64_t row_count;
};

static struct index_header read_index_header(const struct object *object)
{
    const GElf_Phdr *segment = object_segment(object, PT_GNU_EH_FRAME);
    uint8_t bytes[INDEX_HEADER_SIZE];

    if (!segment)
        return (struct index_header){0};

    const struct frame_section section = {.elf_address = segment->p_vaddr, .word_size = word_size_of(object)};
    struct reader reader =
        reader_at((struct bytes){bytes, object_read(object, segment->p_vaddr, bytes, sizeof(bytes))}, 1);
    const uint8_t address_encoding = reader_u8(&reader);
    const uint8_t count_encoding = reader_u8(&reader);
    const uint8_t row_encoding = reader_u8(&reader);
    struct index_header header = {segment->p_vaddr,
                                  .eh_frame = frame_read_address(&section, &reader, address_encoding)};

    if (reader.failed)
        return (struct index_header){0};
    if (row_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        header.row_count = (uint32_t)read_encoded(&section, &reader, count_encoding);
    header.rows = segment->p_vaddr + reader.position;
    return header;
}

struct frame_section eh_frame_of(const struct object *object)
{
    struct frame_section section = {.word_size = word_size_of(object), .is_eh_frame = true};
    GElf_Shdr header;
    Elf_Scn *named = object_section_named(object, ".eh_frame", &header);

    section.elf_address = named ? header.sh_addr : read_index_header(object).eh_frame;
    if (named)
        section.bytes = object_section_bytes(object, named);
    else if (section.elf_address)
        section.bytes = object_loaded_range(object, section.elf_address, UINT64_MAX);
    return section;
}

struct frame_section debug_frame_of(const struct object *object)
{
    return (struct frame_section){.bytes = object_debug_bytes(object, "frame"),
                                  .word_size = word_size_of(object)};
}

/* Returns a reader of a CIE or FDE, from after its length field. A length of 0 ends the section. */
static struct reader open_entry(const struct frame_section *section, uint64_t offset, size_t *id_size)
{
    struct reader reader = reader_at(section->bytes, offset);
    uint64_t length = reader_u32(&reader);

    *id_size = length == UINT32_MAX ? 8 : 4;
    if (length == UINT32_MAX)
        length = reader_u64(&reader);
    reader.failed |= !length || length > reader_left(&reader);
    if (!reader.failed)
        reader.bytes.size = reader.position + length;
    return reader;
}

bool fde_skip(const struct frame_section *section, uint64_t *offset)
{
    const struct reader reader = open_entry(section, *offset, &(size_t){0});

    *offset = reader.bytes.size;
    return !reader.failed;
}

/* Reads the field that tells the two kinds of entry apart. True for an FDE, whose CIE it then locates. */
static bool read_id(const struct frame_section *section, struct reader *reader, size_t size,
                    uint64_t *cie_offset)
{
    const uint64_t here = reader->position, id = reader_unsigned(reader, size);

    reader->failed |= reader_left(reader) > MAX_ENTRY_SIZE;
    *cie_offset = section->is_eh_frame ? here - id : id;
    return id != (section->is_eh_frame ? 0 : UINT64_MAX >> (64 - 8 * size));
}

/* After a 'z', each letter may have data. An unknown letter ends the parse, as its size is unknown. */
static void read_augmentation(const struct frame_section *section, const char *letters, struct reader data,
                              struct fde *entry)
{
    for (; *letters && strchr("zRLPSBG", *letters); letters++) {
        if (*letters == 'R')
            entry->address_encoding = reader_u8(&data);
        else if (*letters == 'L')
            reader_u8(&data);
        else if (*letters == 'P')
            read_encoded(section, &data, reader_u8(&data));
        entry->is_signal |= *letters == 'S';
    }
}

static bool read_cie(const struct frame_section *section, uint64_t offset, struct fde *entry, bool *has_data)
{
    char letters[MAX_AUGMENTATION + 1] = "";
    size_t id_size;
    struct reader reader = open_entry(section, offset, &id_size);

    if (read_id(section, &reader, id_size, &offset))
        return false;

    const uint8_t version = reader_u8(&reader);
    for (size_t i = 0; i < MAX_AUGMENTATION && (letters[i] = (char)reader_u8(&reader)); i++)
        continue;
    if (version == 4)
        reader_take(&reader, 2); /* the sizes of an address and of a segment selector */
    entry->code_alignment = reader_uleb128(&reader);
    entry->data_alignment = reader_sleb128(&reader);
    entry->return_column = version == 1 ? reader_u8(&reader) : reader_uleb128(&reader);
    *has_data = letters[0] == 'z';
    read_augmentation(section, letters,
                      reader_at(reader_take(&reader, *has_data ? reader_uleb128(&reader) : 0), 0), entry);
    entry->initial_instructions = reader;
    return !reader.failed && (version == 1 || version == 3 || version == 4) &&
           !letters[MAX_AUGMENTATION - 1] && (*has_data || !letters[strspn(letters, "SBG")]);
}

/* The CIE that was read last, which most FDEs share. All zeros is none. */
struct last_cie {
    uint64_t offset;
    struct fde fields;
    bool has_data;
    bool is_valid;
};

static bool read_fde(const struct frame_section *section, uint64_t offset, struct last_cie *cie,
                     struct fde *entry)
{
    size_t id_size;
    struct reader reader = open_entry(section, offset, &id_size);

    if (!read_id(section, &reader, id_size, &offset))
        return false;
    if (!cie->is_valid || cie->offset != offset) {
        *cie = (struct last_cie){.offset = offset, .fields.address_encoding = DW_EH_PE_absptr};
        cie->is_valid = read_cie(section, offset, &cie->fields, &cie->has_data);
    }
    if (!cie->is_valid)
        return false;
    *entry = cie->fields;
    entry->start = frame_read_address(section, &reader, entry->address_encoding);
    entry->end = entry->start + read_encoded(section, &reader, entry->address_encoding);
    if (cie->has_data)
        reader_take(&reader, reader_uleb128(&reader));
    entry->instructions = reader;
    /* The linker leaves the entries of discarded functions at address 0. */
    return !reader.failed && entry->start && entry->start < entry->end;
}

bool fde_at(const struct frame_section *section, uint64_t offset, struct fde *entry)
{
    return read_fde(section, offset, &(struct last_cie){0}, entry);
}

struct eh_frame_hdr eh_frame_hdr_of(const struct object *object)
{
    const struct index_header header = read_index_header(object);

    return (struct eh_frame_hdr){object_loaded_range(object, header.rows, header.row_count * INDEX_ROW_SIZE),
                                 header.elf_address};
}

/* A row has a function's start and the address of its FDE, each relative to the base. */
static uint64_t index_field(const struct eh_frame_hdr *index, size_t row, size_t column)
{
    struct reader reader = reader_at(index->rows, row * INDEX_ROW_SIZE + column * sizeof(int32_t));

    return index->base + (uint64_t)reader_signed(&reader, sizeof(int32_t));
}

bool eh_frame_hdr_find(const struct eh_frame_hdr *index, uint64_t elf_address, uint64_t *entry_address)
{
    size_t low = 0, high = index->rows.size / INDEX_ROW_SIZE;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (index_field(index, middle, 0) <= elf_address)
            low = middle + 1;
        else
            high = middle;
    }
    *entry_address = low ? index_field(index, low - 1, 1) : 0;
    return low;
}

struct function_range eh_frame_widest_gap(const struct object *object)
{
    const struct eh_frame_hdr index = eh_frame_hdr_of(object);
    struct function_range widest = {0}, gap = {.end = index_field(&index, 0, 0)};

    for (size_t row = 1; row < index.rows.size / INDEX_ROW_SIZE; row++) {
        gap = (struct function_range){gap.end, index_field(&index, row, 0)};
        if (gap.end > gap.start && gap.end - gap.start > widest.end - widest.start)
            widest = gap;
    }
    return widest;
}

static struct error *read_section(struct frame_section section, struct function_ranges *ranges)
{
    struct last_cie cie = {0};
    struct fde entry;
    uint64_t offset = 0;

    do {
        if (read_fde(&section, offset, &cie, &entry))
            TRY_ALLOC(VECTOR_PUSH(ranges, (struct function_range){entry.start, entry.end}));
    } while (fde_skip(&section, &offset));
    return NULL;
}

struct error *function_ranges_read(const struct object *object, struct function_ranges *ranges)
{
    TRY(read_section(eh_frame_of(object), ranges));
    TRY(read_section(debug_frame_of(object), ranges));
    VECTOR_SORT_BY(ranges, start);
    return NULL;
}

const struct function_range *function_ranges_find(const struct function_ranges *ranges, uint64_t elf_address)
{
    const size_t below = VECTOR_UPPER_BOUND(ranges, start, elf_address);

    return below && elf_address < ranges->items[below - 1].end ? &ranges->items[below - 1] : NULL;
}
