#include "elf/code_segments.h"

#include "base/hash.h"
#include "base/map.h"
#include "elf/elf_symbols.h"

/* Returns the next executable segment at or after `*index`, and moves past it; or NULL. */
static const GElf_Phdr *next_code_segment(const struct object *object, size_t *index)
{
    while (*index < object->segments.count)
        if (segment_is_code(&object->segments.items[(*index)++]))
            return &object->segments.items[*index - 1];
    return NULL;
}

bool object_has_code(const struct object *object)
{
    OBJECT_FOR_EACH_SECTION (section, object)
        if ((section.header.sh_flags & SHF_EXECINSTR) && section.header.sh_size)
            return section.header.sh_type != SHT_NOBITS;
    return next_code_segment(object, &(size_t){0});
}

static bool bytes_differ(const struct object *a, const struct object *b, const GElf_Shdr *section)
{
    uint8_t ours[16384], theirs[sizeof(ours)];

    for (uint64_t done = 0; done < section->sh_size; done += sizeof(ours)) {
        const size_t size = MIN(sizeof(ours), section->sh_size - done);

        if (object_read(a, section->sh_addr + done, ours, size) != size ||
            object_read(b, section->sh_addr + done, theirs, size) != size)
            return false;
        if (memcmp(ours, theirs, size) != 0)
            return true;
    }
    return false;
}

/* Only the sections of code: the rest of a segment may hold headers and tables that stripping rewrites. */
static bool code_differs(const struct object *a, const struct object *b)
{
    const struct object *described = elf_nextscn(a->elf, NULL) ? a : b;
    uint64_t bytes_left = object_size_to_scan(described); /* damaged sections may overlap without end */

    OBJECT_FOR_EACH_SECTION (section, described) {
        if (!(section.header.sh_flags & SHF_EXECINSTR) || section.header.sh_size > bytes_left)
            continue;
        bytes_left -= section.header.sh_size;
        if (bytes_differ(a, b, &section.header))
            return true;
    }
    return false;
}

/* Gives a hash of the next function's name and address. */
static bool next_function(struct elf_symbol_iterator *symbols, uint64_t *key)
{
    for (struct elf_symbol symbol; elf_symbols_next(symbols, &symbol);) {
        if (symbol.type == STT_FUNC) {
            *key = hash_bytes(symbol.name, elf_symbol_name_length(symbol.name)) ^ hash_word(symbol.value);
            return true;
        }
    }
    return false;
}

/* Whether `a` has a function that `b` lacks. */
static bool has_other_function(const struct object *a, const struct object *b)
{
    SCOPED(map) struct map known = {0};
    uint64_t key;

    for (struct elf_symbol_iterator theirs = elf_symbols(b, ELF_SYMTAB); next_function(&theirs, &key);)
        if (!map_put(&known, key, (void *)b))
            return false;
    for (struct elf_symbol_iterator ours = elf_symbols(a, ELF_SYMTAB); next_function(&ours, &key);)
        if (!map_get(&known, key))
            return true;
    return false;
}

/* Stripping only takes symbols away, so one table must be a part of the other. */
static bool names_differ(const struct object *a, const struct object *b)
{
    return object_section_of_type(a, SHT_SYMTAB, NULL) && object_section_of_type(b, SHT_SYMTAB, NULL) &&
           has_other_function(a, b) && has_other_function(b, a);
}

bool object_is_same_program(const struct object *a, const struct object *b)
{
    for (size_t i = 0, j = 0;;) {
        const GElf_Phdr *ours = next_code_segment(a, &i), *theirs = next_code_segment(b, &j);

        if (!ours || !theirs)
            return ours == theirs &&
                   !(object_has_code(a) && object_has_code(b) ? code_differs(a, b) : names_differ(a, b));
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
    OBJECT_FOR_EACH_SECTION (section, object)
        if ((section.header.sh_flags & SHF_ALLOC) && section.header.sh_addr == first->p_vaddr)
            return object->header.e_phoff + (uint64_t)object->header.e_phnum * object->header.e_phentsize;
    return 0;
}

/* A debug file does not say where a writable segment's .bss begins, but these sections come before it. */
static uint64_t min_file_size(const struct object *object, const GElf_Phdr *segment)
{
    static const char *const stored[] = {".data", ".data.rel.ro", ".dynamic", ".got", ".got.plt"};
    uint64_t size = 0;
    size_t names;

    if (!(segment->p_flags & PF_W))
        return segment->p_memsz;
    if (elf_getshdrstrndx(object->elf, &names))
        return 0;
    OBJECT_FOR_EACH_SECTION (section, object) {
        const char *name = elf_strptr(object->elf, names, section.header.sh_name);
        const uint64_t within = section.header.sh_addr - segment->p_vaddr;

        for (size_t i = 0; name && i < ARRAY_SIZE(stored); i++)
            if (!strcmp(name, stored[i]) && within < segment->p_memsz)
                size = MAX(size, within + section.header.sh_size);
    }
    return MIN(size, segment->p_memsz);
}

static bool rebuilt_code_address(const struct object *object, uint64_t file_offset, uint64_t *elf_address)
{
    /* Bounds on where the previous segment ends in the file. */
    uint64_t min_end = 0, max_end = 0;

    VECTOR_FOR_EACH (segment, &object->segments) {
        if (segment->p_type != PT_LOAD)
            continue;
        if (segment == object_segment(object, PT_LOAD))
            min_end = max_end = first_segment_earliest(object, segment);

        const uint64_t min_offset = first_fit(segment, min_end), max_offset = first_fit(segment, max_end);
        if (segment_is_code(segment) && min_offset == max_offset &&
            file_offset - min_offset < segment->p_memsz) {
            *elf_address = file_offset - min_offset + segment->p_vaddr;
            return true;
        }
        min_end = min_offset + min_file_size(object, segment);
        max_end = max_offset + segment->p_memsz;
    }
    return false;
}

bool object_code_address(const struct object *object, uint64_t file_offset, uint64_t *elf_address)
{
    const GElf_Phdr *segment;

    for (size_t i = 0; (segment = next_code_segment(object, &i));) {
        /* eu-strip leaves the segments as they were, and objcopy empties them. */
        if (segment->p_filesz != segment->p_memsz && !object_has_code(object))
            return rebuilt_code_address(object, file_offset, elf_address);
        if (file_offset - segment->p_offset < segment->p_filesz) {
            *elf_address = file_offset - segment->p_offset + segment->p_vaddr;
            return true;
        }
    }
    return false;
}

/* patchelf leaves a writable segment before all others, where no linker puts one. */
uint64_t object_moved_code_bias(const struct object *object)
{
    const GElf_Phdr *first = object_segment(object, PT_LOAD), *segment;
    uint64_t bias = 0;

    if (object->header.e_type != ET_EXEC || !first || !(first->p_flags & PF_W))
        return 0;
    for (size_t i = 0; (segment = next_code_segment(object, &i)); bias = segment->p_vaddr - segment->p_offset)
        if (bias && bias != segment->p_vaddr - segment->p_offset)
            return 0;
    return bias;
}
