/* The reads of elf/object.h whose bytes are cached, and the limit on their memory. */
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

/* libelf knows zstd only from 0.189 on. It lets us swap a section's buffer, and does not free ours. */
static bool decompress_zstd(const struct object *object, Elf_Scn *section, const GElf_Chdr *compression)
{
    const size_t skipped = gelf_fsize(object->elf, ELF_T_CHDR, 1, EV_CURRENT);
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Shdr header;

    if (!data || data->d_size < skipped || !gelf_getshdr(section, &header) || header.sh_type != SHT_PROGBITS)
        return false;

    void *plain = arena_alloc(&object->cache->bytes, compression->ch_size);
    const bool is_valid =
        plain && ZSTD_decompress(plain, compression->ch_size, (const uint8_t *)data->d_buf + skipped,
                                 data->d_size - skipped) == compression->ch_size;

    /* A damaged section becomes empty, or each new attempt would take its memory again. */
    header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
    header.sh_size = is_valid ? compression->ch_size : 0;
    if (!gelf_update_shdr(section, &header))
        return false;
    data->d_buf = plain;
    data->d_size = header.sh_size;
    data->d_type = ELF_T_BYTE;
    return is_valid;
}

/* Makes an SHF_COMPRESSED section a plain one for libelf, and so for libdw. False if damaged or too large. */
static bool section_decompress(const struct object *object, Elf_Scn *section)
{
    GElf_Chdr compression;

    if (!gelf_getchdr(section, &compression) || !object_spend_budget(object, compression.ch_size))
        return false;
    return elf_compress(section, 0, 0) >= 0 ||
           (compression.ch_type == ELFCOMPRESS_ZSTD && decompress_zstd(object, section, &compression));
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
                        (!(header.sh_flags & SHF_COMPRESSED) || section_decompress(object, section));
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
