#include "process/archive_member.h"

#include <elf.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/reader.h"

enum {
    MAX_DISTANCE = 64 << 20, /* from a member's start to its code */
    MAX_SEGMENTS = 64,
    ZIP_HEADER_SIZE = 30, /* of a local file header, which ends with the sizes of the name and the padding */
    MAX_ZIP_HEADER_SIZE = ZIP_HEADER_SIZE + NAME_MAX + UINT16_MAX,
};

/* Returns the size of the ELF file at `start`, if the mapping has some of its code; else 0. */
static uint64_t measure(int fd, uint64_t start, const struct mapping_record *record)
{
    const uint64_t from = record->file_offset - start, to = from + record->end - record->start;
    Elf64_Phdr segments[MAX_SEGMENTS];
    Elf64_Ehdr header;
    bool has_code = false;

    if (!file_read_at(fd, &header, sizeof(header), start) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phnum > MAX_SEGMENTS ||
        !file_read_at(fd, segments, header.e_phnum * sizeof(*segments), start + header.e_phoff))
        return 0;

    uint64_t size = header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize;
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        const uint64_t end = segment->p_offset + segment->p_filesz;

        has_code |=
            segment->p_type == PT_LOAD && (segment->p_flags & PF_X) && segment->p_offset < to && from < end;
        size = MAX(size, end);
    }
    return has_code ? size : 0;
}

/* Looks for the local file header that ends where the member starts. */
static bool read_zip_name(int fd, struct archive_member *member)
{
    const size_t size = MIN(member->start, MAX_ZIP_HEADER_SIZE);
    AUTO_FREE uint8_t *before = malloc(size);

    if (!before || !file_read_at(fd, before, size, member->start - size))
        return false;
    for (const uint8_t *at = before; (at = memmem(at, size - (size_t)(at - before), "PK\3\4", 4)); at++) {
        struct reader reader = reader_at((struct bytes){before, size},
                                         (size_t)(at - before) + ZIP_HEADER_SIZE - 2 * sizeof(uint16_t));
        const uint16_t name_size = reader_u16(&reader), padding = reader_u16(&reader);
        const struct bytes name = reader_take(&reader, name_size);

        if (name.size && reader_left(&reader) == padding)
            return snprintf(member->name, sizeof(member->name), "%.*s", (int)name.size, name.data) > 0;
    }
    return false;
}

/* Only a member that starts on a page can be mapped. */
bool archive_member_find(int fd, const struct mapping_record *record, struct archive_member *member)
{
    const uint64_t page = (uint64_t)getpagesize();

    for (uint64_t start = record->file_offset; start >= page && record->file_offset - start <= MAX_DISTANCE;
         start -= page) {
        member->start = start;
        member->size = measure(fd, start, record);
        if (member->size)
            return read_zip_name(fd, member) ||
                   snprintf(member->name, sizeof(member->name), "0x%" PRIx64, start) > 0;
    }
    return false;
}
