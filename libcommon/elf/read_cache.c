#include "elf/read_cache.h"

#include "base/file.h"
#include "elf/compression.h"

void object_parts_free(struct object_parts *parts)
{
    if (!parts)
        return;
    map_deinit(&parts->ranges);
    map_deinit(&parts->sections);
    arena_deinit(&parts->bytes);
    free(parts);
}

/* A size that is plainly wrong costs nothing, so that the rest of the file can still be read. */
static bool pay_for(const struct object *object, uint64_t file_offset, uint64_t size)
{
    const uint64_t length = (uint64_t)object->status.st_size;

    return file_offset <= length && size <= length - file_offset && object_pay_for_part(object, size);
}

bool object_pay_for_part(const struct object *object, uint64_t size)
{
    object->parts->allowance.has_refused |= size > OBJECT_MAX_PART_SIZE;
    return size <= OBJECT_MAX_PART_SIZE && allowance_spend(&object->parts->allowance, size);
}

static const struct bytes *read_range(const struct object *object, uint64_t file_offset, uint64_t size)
{
    struct object_parts *parts = object->parts;
    struct bytes *range =
        pay_for(object, file_offset, size) ? arena_alloc(&parts->bytes, sizeof(*range) + size) : NULL;

    if (!range || !file_read_at(object->fd, range + 1, size, file_offset))
        return NULL;
    *range = (struct bytes){(const uint8_t *)(range + 1), size};
    return map_put(&parts->ranges, file_offset, range) ? range : NULL;
}

struct bytes object_range(const struct object *object, uint64_t file_offset, uint64_t size)
{
    const struct bytes *range = map_get(&object->parts->ranges, file_offset);

    if (size && (!range || range->size < size))
        range = read_range(object, file_offset, size);
    return size && range && object_is_intact(object) ? (struct bytes){range->data, size} : (struct bytes){0};
}

/* Decided once for each section, or every new attempt at a damaged one would be paid for again. */
static bool is_readable(const struct object *object, Elf_Scn *section)
{
    static const bool verdicts[] = {false, true};
    const bool *known = map_get(&object->parts->sections, elf_ndxscn(section));
    GElf_Shdr header;

    if (known)
        return *known;

    const bool verdict = gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
                         pay_for(object, header.sh_offset, header.sh_size) &&
                         (!(header.sh_flags & SHF_COMPRESSED) || section_decompress(object, section));
    return map_put(&object->parts->sections, elf_ndxscn(section), (void *)&verdicts[verdict]) && verdict;
}

struct bytes object_section_bytes(const struct object *object, Elf_Scn *section)
{
    const Elf_Data *data = section && is_readable(object, section) ? elf_getdata(section, NULL) : NULL;

    if (!data || !data->d_buf || !object_is_intact(object))
        return (struct bytes){0};
    return (struct bytes){.data = data->d_buf, .size = data->d_size};
}
