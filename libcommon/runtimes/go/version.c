#include "runtimes/go/version.h"

#include "runtimes/go/offsets.h"

enum {
    FLAGS_AT = 15,
    HAS_TEXT_INLINE = 2, /* from Go 1.18 on; before, there is a pointer to a Go string */
    POINTER_AT = 16,
    TEXT_AT = 32,
    ALIGNMENT = 16,
    LONGEST_SEARCH = 1 << 20,
};

static const char magic[] = GO_BUILD_INFO_MAGIC;

/* Without its section, it is near the start of the writable data. */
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
