/* The reads of elf/object.h whose bytes are cached, and the limit on their memory. */
#include <libdeflate.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/file.h"
#include "base/memory.h"
#include "elf/object.h"

#define MAX_EXTENTS (1 << 16)

/* Not by st_blocks, which counts space that was only reserved, and is 0 on some file systems. */
static uint64_t count_data(int fd)
{
    struct stat status;
    uint64_t count = 0;
    off_t end = 0;

    if (lseek(fd, 0, SEEK_HOLE) < 0)
        return fstat(fd, &status) ? 0 : (uint64_t)status.st_size;
    for (int i = 0; i < MAX_EXTENTS; i++) {
        const off_t start = lseek(fd, end, SEEK_DATA);

        if (start < 0 || (end = lseek(fd, start, SEEK_HOLE)) <= start)
            break;
        count += (uint64_t)(end - start);
    }
    return count;
}

static uint64_t total_of(struct read_budget *budget)
{
    if (!budget->total) {
        const uint64_t data = count_data(budget->fd);

        budget->total =
            READ_BUDGET_BASE + MIN(data, UINT64_MAX / 2 / READ_BUDGET_PER_BYTE) * READ_BUDGET_PER_BYTE;
    }
    return budget->total;
}

bool read_budget_covers(struct read_budget *budget, uint64_t size)
{
    const uint64_t after = budget->spent + MIN(size, UINT64_MAX / 2);
    const bool is_allowed = after <= READ_BUDGET_BASE || after <= total_of(budget);
    const bool fits = is_allowed && (after / MEMORY_CHECK_INTERVAL == budget->spent / MEMORY_CHECK_INTERVAL ||
                                     memory_has_room(size));

    budget->has_refused |= !fits;
    if (is_allowed && !fits)
        budget->beyond_memory_limit = MAX(budget->beyond_memory_limit, size);
    return fits;
}

bool object_spend_budget(const struct object *object, uint64_t size)
{
    struct read_budget *budget = &object->cache->budget;

    budget->has_refused |= size > OBJECT_MAX_READ_SIZE;
    if (size > OBJECT_MAX_READ_SIZE || !read_budget_covers(budget, size))
        return false;
    budget->spent += size;
    return true;
}

uint64_t object_size_to_scan(const struct object *object)
{
    const uint64_t size = (uint64_t)object->status.st_size;

    return size <= READ_BUDGET_BASE ? size : MIN(size, total_of(&object->cache->budget));
}

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

static bool decompress(const GElf_Chdr *compression, struct bytes packed, void *plain)
{
    if (compression->ch_type == ELFCOMPRESS_ZSTD)
        return ZSTD_decompress(plain, compression->ch_size, packed.data, packed.size) == compression->ch_size;

    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    const bool is_valid = inflater && compression->ch_type == ELFCOMPRESS_ZLIB &&
                          libdeflate_zlib_decompress(inflater, packed.data, packed.size, plain,
                                                     compression->ch_size, NULL) == LIBDEFLATE_SUCCESS;

    libdeflate_free_decompressor(inflater);
    return is_valid;
}

/* Reads the Elf32_Chdr or Elf64_Chdr. */
static GElf_Chdr read_compression(const struct object *object, struct reader *packed)
{
    const size_t word_size = gelf_fsize(object->elf, ELF_T_ADDR, 1, EV_CURRENT);
    GElf_Chdr compression = {0};

    compression.ch_type = (uint32_t)reader_unsigned(packed, word_size);
    compression.ch_size = reader_unsigned(packed, word_size);
    compression.ch_addralign = reader_unsigned(packed, word_size);
    return compression;
}

/* Returns the plain bytes of an SHF_COMPRESSED section, or none if it is damaged. False if it is too large,
 * or cannot be read. */
static bool read_plain(const struct object *object, const GElf_Shdr *header, struct bytes *result)
{
    AUTO_FREE uint8_t *buffer = malloc(header->sh_size);
    struct reader packed = reader_at((struct bytes){buffer, header->sh_size}, 0);

    if (!buffer || !file_read_at(object->fd, buffer, header->sh_size, header->sh_offset))
        return false;

    const GElf_Chdr compression = read_compression(object, &packed);
    if (packed.failed || !object_spend_budget(object, compression.ch_size))
        return false;

    uint8_t *plain = arena_alloc(&object->cache->bytes, compression.ch_size);
    *result = plain && decompress(&compression, reader_take(&packed, reader_left(&packed)), plain)
                  ? (struct bytes){plain, compression.ch_size}
                  : (struct bytes){0};
    return true;
}

/*
 * libelf keeps the packed bytes, takes three times as long over zlib, and knows zstd only from 0.189 on. It
 * reads nothing of an empty section, lets us swap in a buffer, and does not free ours.
 */
static bool swap_in_plain(const struct object *object, Elf_Scn *section, GElf_Shdr header)
{
    struct bytes plain;

    if (!read_plain(object, &header, &plain))
        return false;
    header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
    header.sh_size = 0;

    Elf_Data *data = gelf_update_shdr(section, &header) ? elf_getdata(section, NULL) : NULL;
    if (!data)
        return false;
    data->d_buf = (void *)plain.data;
    data->d_size = header.sh_size = plain.size;
    data->d_type = ELF_T_BYTE;
    return gelf_update_shdr(section, &header) && plain.size;
}

/* Makes an SHF_COMPRESSED section a plain one for libelf, and so for libdw. False if damaged or too large. */
static bool section_decompress(const struct object *object, Elf_Scn *section, const GElf_Shdr *header)
{
    GElf_Chdr compression;

    if (header->sh_type == SHT_PROGBITS && !(header->sh_flags & SHF_ALLOC))
        return swap_in_plain(object, section, *header);
    return gelf_getchdr(section, &compression) && object_spend_budget(object, compression.ch_size) &&
           elf_compress(section, 0, 0) >= 0;
}

/* A range outside the file is not counted, so that the rest of the file can still be read. */
static bool budget_range(const struct object *object, uint64_t file_offset, uint64_t size)
{
    const uint64_t length = (uint64_t)object->status.st_size;

    return file_offset <= length && size <= length - file_offset && object_spend_budget(object, size);
}

static const struct bytes *read_range(const struct object *object, uint64_t file_offset, uint64_t size)
{
    struct read_cache *cache = object->cache;
    struct bytes *range =
        budget_range(object, file_offset, size) ? arena_alloc(&cache->bytes, sizeof(*range) + size) : NULL;

    if (!range || !file_read_at(object->fd, range + 1, size, file_offset))
        return NULL;
    *range = (struct bytes){(const uint8_t *)(range + 1), size};
    return map_put(&cache->ranges, file_offset, range) ? range : NULL;
}

struct bytes object_range(const struct object *object, uint64_t file_offset, uint64_t size)
{
    const struct bytes *range = map_get(&object->cache->ranges, file_offset);

    if (size && (!range || range->size < size))
        range = read_range(object, file_offset, size);
    return size && range && object_is_intact(object) ? (struct bytes){range->data, size} : (struct bytes){0};
}

/* Decided once for each section, or every attempt at a damaged one would use up more of the budget. */
static bool is_readable(const struct object *object, Elf_Scn *section)
{
    static const bool results[] = {false, true};
    const bool *known = map_get(&object->cache->sections, elf_ndxscn(section));
    GElf_Shdr header;

    if (known)
        return *known;

    const bool result = gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
                        budget_range(object, header.sh_offset, header.sh_size) &&
                        (!(header.sh_flags & SHF_COMPRESSED) || section_decompress(object, section, &header));
    return map_put(&object->cache->sections, elf_ndxscn(section), (void *)&results[result]) && result;
}

struct bytes object_section_bytes(const struct object *object, Elf_Scn *section)
{
    const Elf_Data *data = section && is_readable(object, section) ? elf_getdata(section, NULL) : NULL;

    if (!data || !data->d_buf || !object_is_intact(object))
        return (struct bytes){0};
    return (struct bytes){.data = data->d_buf, .size = data->d_size};
}

struct bytes object_section_bytes_named(const struct object *object, const char *name)
{
    return object_section_bytes(object, object_section_named(object, name, NULL));
}
