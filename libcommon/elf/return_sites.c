#include "elf/return_sites.h"

#include "elf/code_segments.h"

enum {
    MAX_CALL_SIZE = 7,
    X86_DIRECT_CALL = 0xe8,
    X86_DIRECT_CALL_LENGTH = 5,
    X86_INDIRECT = 0xff,
};

static bool is_known_machine(const struct object *file)
{
    const uint16_t machine = file->header.e_machine;

    return machine == EM_X86_64 || machine == EM_386 || machine == EM_AARCH64;
}

/* Returns the length of the indirect call (opcode ff /2) with this ModRM and SIB, or 0 if it is none. */
static size_t indirect_call_length(uint8_t modrm, uint8_t sib)
{
    const unsigned int mode = modrm >> 6, base = modrm & 7;
    const bool has_sib = mode != 3 && base == 4;
    const bool absolute = mode == 0 && (has_sib ? sib & 7U : base) == 5;

    if ((modrm >> 3 & 7) != 2)
        return 0;
    return 2U + has_sib + (mode == 2 || absolute ? 4U : mode == 1);
}

/* `end` points past MAX_CALL_SIZE bytes of code, the last of which lies just below `elf_address`. */
static bool ends_call(const struct object *program, const uint8_t *end, uint64_t elf_address)
{
    if (program->header.e_machine == EM_AARCH64) {
        uint32_t word;

        memcpy(&word, end - sizeof(word), sizeof(word));
        return elf_address % sizeof(word) == 0 &&
               (word >> 26 == 0x25 || (word & 0xfeff0000) == 0xd63f0000); /* bl; blr, signed or not */
    }
    for (size_t length = 2; length <= MAX_CALL_SIZE; length++) {
        const uint8_t *start = end - length;

        if (start[0] == X86_INDIRECT && indirect_call_length(start[1], length > 2 ? start[2] : 0) == length)
            return true;
    }
    return end[-X86_DIRECT_CALL_LENGTH] == X86_DIRECT_CALL;
}

bool object_follows_call(const struct object *program, uint64_t elf_address)
{
    uint8_t code[MAX_CALL_SIZE] = {0};

    /* A call may be the first instruction of its segment. */
    for (size_t size = sizeof(code); size >= 2; size--)
        if (object_read(program, elf_address - size, code + sizeof(code) - size, size) == size)
            return ends_call(program, code + sizeof(code), elf_address);
    return false;
}

enum return_site return_site_at(const struct object *file, uint64_t elf_address)
{
    if (object_has_code(file) && is_known_machine(file))
        return object_follows_call(file, elf_address) ? RETURN_SITE_YES : RETURN_SITE_NO;

    const struct bytes section = object_section_bytes_named(file, RETURN_SITES_SECTION);
    struct reader reader = reader_at(section, 0);
    while (reader_left(&reader)) {
        const uint64_t bit = elf_address - 1 - reader_u64(&reader), size = reader_u64(&reader);
        const struct bytes bits = reader_take(&reader, size / 8 + 1);

        if (!reader.failed && bit < size)
            return bits.data[bit / 8] >> bit % 8 & 1 ? RETURN_SITE_YES : RETURN_SITE_NO;
    }
    return section.size && !reader.failed ? RETURN_SITE_NO : RETURN_SITE_UNKNOWN;
}

static bool mark_segment(const struct object *program, const GElf_Phdr *segment, uint8_t *bits)
{
    uint8_t window[MAX_CALL_SIZE + 65536] = {0}, *block = window + MAX_CALL_SIZE;

    for (uint64_t done = 0, size; done < segment->p_filesz; done += size) {
        size = MIN(sizeof(window) - MAX_CALL_SIZE, segment->p_filesz - done);
        if (object_read(program, segment->p_vaddr + done, block, size) != size)
            return false;
        for (uint64_t i = 0, bit = done; i < size; i++, bit++)
            bits[bit / 8] |=
                (uint8_t)(ends_call(program, block + i + 1, segment->p_vaddr + bit + 1) << bit % 8);
        memmove(window, window + size, MAX_CALL_SIZE);
    }
    return true;
}

struct error *return_sites_extract(const struct object *program, struct arena *arena, struct bytes *section)
{
    uint64_t code_left = object_size_to_scan(program), size = 0;

    *section = (struct bytes){0};
    if (!object_has_code(program) || !is_known_machine(program))
        return NULL;
    VECTOR_FOR_EACH (segment, &program->segments) {
        if (!segment_is_code(segment))
            continue;
        if (segment->p_filesz > code_left)
            return NULL;
        code_left -= segment->p_filesz;
        size += 2 * sizeof(uint64_t) + segment->p_filesz / 8 + 1;
    }

    uint8_t *start = arena_alloc(arena, size), *at = start;
    TRY_ALLOC(start);
    VECTOR_FOR_EACH (segment, &program->segments) {
        const uint64_t header[] = {segment->p_vaddr, segment->p_filesz};

        if (!segment_is_code(segment))
            continue;
        at = mempcpy(at, header, sizeof(header));
        if (!mark_segment(program, segment, at))
            return NULL;
        at += segment->p_filesz / 8 + 1;
    }
    *section = (struct bytes){start, size};
    return NULL;
}
