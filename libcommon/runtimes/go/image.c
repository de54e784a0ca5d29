#include "runtimes/go/image.h"

#include "elf/identity.h"
#include "runtimes/go/offsets.h"

enum {
    MAX_TABLE_SIZE = 512 << 20,
    SEARCH_STEP = 64 << 10,
    /* Constants that look like a table are rare, and each costs a search for its moduledata. */
    MAX_CANDIDATES = 16,
};

static const char magic[] = "\xff Go buildinf:";

struct search {
    const struct object *object;
    struct bytes relocations;
    uint64_t table_address;
    uint64_t names_address;
    uint8_t module[GO_MODULE_SIZE]; /* all zeros if it was not found */
    unsigned int candidates;
};

static Elf_Scn *table_section(const struct object *object, GElf_Shdr *header)
{
    Elf_Scn *section = object_section_named(object, ".gopclntab", header);

    return section ? section : object_section_named(object, ".data.rel.ro.gopclntab", header);
}

/* Go's own linker starts the writable data with this. */
static bool starts_with_build_info(const struct object *object, const GElf_Phdr *segment)
{
    char start[sizeof(magic) - 1];

    return segment->p_type == PT_LOAD && (segment->p_flags & PF_W) &&
           object_read(object, segment->p_vaddr, start, sizeof(start)) == sizeof(start) &&
           !memcmp(start, magic, sizeof(start));
}

bool object_is_go(const struct object *object)
{
    if (table_section(object, NULL) || object_section_named(object, ".go.buildinfo", NULL) ||
        object_note(object, "Go", NOTE_GO_BUILD_ID).size)
        return true;
    VECTOR_FOR_EACH (segment, &object->segments)
        if (starts_with_build_info(object, segment))
            return true;
    return false;
}

static bool can_copy(const struct object *object, uint64_t size)
{
    return size && size <= MAX_TABLE_SIZE && size <= (uint64_t)object->status.st_size &&
           read_budget_covers(&object->cache->budget, size);
}

/* Some linkers leave a pointer 0 in the file, and give its value only in the relocation. */
static void *read_relocations(const struct object *object, struct bytes *relocations)
{
    uint64_t elf_address, size;

    if (!object_dynamic_entry(object, DT_RELA, &elf_address) ||
        !object_dynamic_entry(object, DT_RELASZ, &size) || !can_copy(object, size))
        return NULL;

    uint8_t *copy = malloc(size);
    if (copy)
        *relocations = (struct bytes){copy, object_read(object, elf_address, copy, size)};
    return copy;
}

/* Moves to the next relocation that only adds the load address. */
static bool next_relative(struct reader *reader, Elf64_Rela *relocation)
{
    do
        reader_copy(reader, relocation, sizeof(*relocation));
    while (!reader->failed && relocation->r_info != R_X86_64_RELATIVE &&
           relocation->r_info != R_AARCH64_RELATIVE);
    return !reader->failed;
}

/* Like object_read(), with pointers as they would be if the file were loaded at its ELF addresses. */
static size_t read_relocated(const struct search *search, uint64_t elf_address, uint8_t *buffer, size_t size)
{
    struct reader reader = reader_at(search->relocations, 0);

    size = object_read(search->object, elf_address, buffer, size);
    for (Elf64_Rela relocation; size >= GO_WORD && next_relative(&reader, &relocation);)
        if (relocation.r_offset - elf_address <= size - GO_WORD)
            memcpy(buffer + (relocation.r_offset - elf_address), &relocation.r_addend, GO_WORD);
    return size;
}

typedef bool visitor(struct search *search, uint64_t elf_address, uint64_t word);

/* Calls `visit` with each aligned word of the segments that have all of `flags`, until it returns true. */
static bool search_segments(struct search *search, uint32_t flags, visitor *visit)
{
    AUTO_FREE uint8_t *buffer = malloc(SEARCH_STEP);
    /* Damaged headers can list the same bytes thousands of times. */
    int64_t budget = (int64_t)object_size_to_scan(search->object);

    VECTOR_FOR_EACH (segment, &search->object->segments) {
        if (!buffer || segment->p_type != PT_LOAD || (segment->p_flags & flags) != flags)
            continue;
        for (uint64_t at = align_up(segment->p_vaddr, GO_WORD);
             at - segment->p_vaddr < segment->p_filesz && budget > 0; at += SEARCH_STEP) {
            const size_t size = object_read(search->object, at, buffer, SEARCH_STEP);

            budget -= size ? (int64_t)size : SEARCH_STEP;
            for (size_t i = 0; i + GO_WORD <= size; i += GO_WORD)
                if (visit(search, at + i, go_field((struct bytes){buffer, size}, i, GO_WORD)))
                    return true;
        }
    }
    return false;
}

static uint64_t module_field(const struct search *search, size_t position)
{
    return go_field((struct bytes){search->module, sizeof(search->module)}, position, GO_WORD);
}

static bool try_module(struct search *search, uint64_t elf_address, uint64_t word)
{
    if (word != search->table_address || search->candidates++ >= MAX_CANDIDATES)
        return false;
    if (read_relocated(search, elf_address, search->module, GO_MODULE_SIZE) == GO_MODULE_SIZE &&
        module_field(search, GO_MODULE_HEADER) == search->table_address &&
        module_field(search, GO_MODULE_NAMES) == search->names_address)
        return true;
    memset(search->module, 0, sizeof(search->module));
    return false;
}

/* Whether a table starts at `elf_address`, and some moduledata says so. */
static bool find_module(struct search *search, uint64_t elf_address)
{
    uint8_t buffer[GO_HEADER_SIZE];
    const struct bytes header = {buffer, object_read(search->object, elf_address, buffer, sizeof(buffer))};
    const struct go_offsets *offsets = go_offsets_of(header);
    struct reader reader = reader_at(search->relocations, 0);

    if (!offsets || search->candidates++ >= MAX_CANDIDATES)
        return false;
    search->table_address = elf_address;
    search->names_address = elf_address + go_part_offset(offsets, header, GO_NAMES);
    for (Elf64_Rela relocation; next_relative(&reader, &relocation);)
        if (try_module(search, relocation.r_offset, (uint64_t)relocation.r_addend))
            return true;
    return search_segments(search, PF_W, try_module);
}

static bool try_table(struct search *search, uint64_t elf_address, uint64_t word)
{
    /* What all headers start with: the magic but for its last digit, two zeros, any quantum, the word
     * size. */
    const uint64_t common = UINT64_C(0x08000000fffffff0), mask = UINT64_C(0xff00fffffffffff0);

    return (word & mask) == common && find_module(search, elf_address);
}

static bool copy_table(struct go_image *image, const struct search *search, uint64_t size)
{
    if (!can_copy(search->object, size) || !(image->copy = malloc(size)))
        return false;
    image->table =
        (struct bytes){image->copy, read_relocated(search, search->table_address, image->copy, size)};
    return true;
}

static bool read_table(struct go_image *image, struct search *search)
{
    GElf_Shdr header;
    Elf_Scn *section = table_section(search->object, &header);

    if (!section)
        return search_segments(search, PF_R, try_table) &&
               copy_table(image, search,
                          module_field(search, GO_MODULE_FUNCTIONS) +
                              module_field(search, GO_MODULE_FUNCTIONS_SIZE) - search->table_address);

    /* Without its moduledata a table may still give all but the inlined calls. */
    find_module(search, header.sh_addr);
    search->table_address = header.sh_addr;
    if (search->relocations.size && !module_field(search, GO_MODULE_TEXT))
        return copy_table(image, search, header.sh_size);

    /* The object's own bytes are shared by all who read the table, but they are not relocated. */
    image->table = object_section_bytes(search->object, section);

    const struct go_offsets *offsets = go_offsets_of(image->table);
    return offsets && (offsets->entry_size != GO_WORD || !search->relocations.size ||
                       copy_table(image, search, header.sh_size));
}

static bool read_extracted(struct go_image *image, const struct object *object, Elf_Scn *extras)
{
    struct reader reader = reader_at(object_section_bytes(object, extras), 0);

    image->table = object_section_bytes(object, table_section(object, NULL));
    image->offsets = go_offsets_of(image->table);
    image->text = reader_u64(&reader);
    image->data = reader_u64(&reader);
    image->calls_address = reader_u64(&reader);
    image->calls = reader_take(&reader, reader_left(&reader));
    return image->offsets && !reader.failed;
}

/*
 * Finds moduledata's `gofunc`, which moves between releases that share a table format. From Go 1.26 it points
 * just past the functions' records, and the next field to the end of the table. Before, it is followed by a
 * slice. Returns 0 if neither is seen: a wrong base would give wrong names.
 */
static uint64_t function_data_base(const struct search *search, const struct go_offsets *offsets)
{
    enum {
        LARGEST_PADDING = 64
    };
    const uint64_t records_end =
        module_field(search, GO_MODULE_FUNCTIONS) + module_field(search, GO_MODULE_FUNCTIONS_SIZE);
    const size_t usual = offsets->module_data;

    for (size_t at = usual; at < GO_MODULE_SIZE; at += GO_WORD)
        if (module_field(search, at) - records_end < LARGEST_PADDING &&
            module_field(search, at + GO_WORD) > module_field(search, at))
            return module_field(search, at);

    const uint64_t length = module_field(search, usual + 2 * (size_t)GO_WORD),
                   capacity = module_field(search, usual + 3 * (size_t)GO_WORD);
    return length && length == capacity ? module_field(search, usual) : 0;
}

bool go_image_init(struct go_image *image, const struct object *object)
{
    struct search search = {.object = object};

    *image = (struct go_image){0};
    if (!object_is_go(object))
        return false;

    Elf_Scn *extras = object_section_named(object, GO_EXTRAS_SECTION, NULL);
    if (extras)
        return read_extracted(image, object, extras);

    AUTO_FREE void *relocations = read_relocations(object, &search.relocations);
    (void)relocations;
    if (!read_table(image, &search) || !(image->offsets = go_offsets_of(image->table)))
        return false;
    if (image->offsets->entry_size == GO_WORD)
        return true;

    /* Never the address of .text: an external linker puts C's start-up code first. */
    image->text = module_field(&search, GO_MODULE_TEXT);
    if (!image->text)
        image->text = go_field(image->table, image->offsets->header_text, GO_WORD);
    image->data = function_data_base(&search, image->offsets);
    return image->text;
}

void go_image_deinit(struct go_image *image)
{
    free(image->copy);
}

enum {
    FLAGS_AT = 15,
    HAS_TEXT_INLINE = 2, /* from Go 1.18 on; before, there is a pointer to a Go string */
    POINTER_AT = 16,
    TEXT_AT = 32,
    ALIGNMENT = 16,
    LONGEST_SEARCH = 1 << 20,
};

/* Without a .go.buildinfo section, the build information is near the start of the writable data. */
static struct bytes find_build_info(const struct object *object)
{
    const struct bytes section =
        object_section_bytes(object, object_section_named(object, ".go.buildinfo", NULL));

    if (section.size)
        return section;
    VECTOR_FOR_EACH (segment, &object->segments) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;

        const struct bytes data =
            object_loaded_range(object, align_up(segment->p_vaddr, ALIGNMENT), LONGEST_SEARCH);
        for (size_t at = 0; at + TEXT_AT <= data.size; at += ALIGNMENT)
            if (!memcmp(data.data + at, magic, strlen(magic)))
                return (struct bytes){data.data + at, data.size - at};
    }
    return (struct bytes){0};
}

static struct bytes version_text(const struct object *object, struct bytes info)
{
    struct reader reader = reader_at(info, FLAGS_AT);

    if (reader_u8(&reader) & HAS_TEXT_INLINE) {
        reader = reader_at(info, TEXT_AT);
        return reader_take(&reader, reader_uleb128(&reader));
    }
    reader = reader_at(info, POINTER_AT);
    reader = reader_at(object_loaded_range(object, reader_u64(&reader), 2 * sizeof(uint64_t)), 0);

    const uint64_t address = reader_u64(&reader), size = reader_u64(&reader);
    return object_loaded_range(object, address, MIN(size, sizeof(struct go_version)));
}

struct go_version go_version_of(const struct object *object)
{
    const struct bytes text = version_text(object, find_build_info(object));
    struct go_version version = {0};

    if (text.size)
        memcpy(version.text, text.data, MIN(text.size, sizeof(version.text) - 1));
    if (!strncmp(version.text, "go1.", 4))
        version.minor = (uint32_t)MIN(strtoul(version.text + 4, NULL, 10), UINT32_MAX);
    return version;
}
