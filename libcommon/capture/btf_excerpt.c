#include "capture/btf_excerpt.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/interner.h"
#include "base/map.h"
#include "base/reader.h"
#include "base/text.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

/* The bytes that follow a `struct btf_type`, by kind: a fixed part, and one for each member. */
static const struct {
    uint8_t fixed;
    uint8_t each;
} extra_sizes[] = {
    [BTF_KIND_INT] = {sizeof(uint32_t), 0},
    [BTF_KIND_ARRAY] = {sizeof(struct btf_array), 0},
    [BTF_KIND_STRUCT] = {0, sizeof(struct btf_member)},
    [BTF_KIND_UNION] = {0, sizeof(struct btf_member)},
    [BTF_KIND_ENUM] = {0, sizeof(struct btf_enum)},
    [BTF_KIND_FUNC_PROTO] = {0, sizeof(struct btf_param)},
    [BTF_KIND_VAR] = {sizeof(struct btf_var), 0},
    [BTF_KIND_DATASEC] = {0, sizeof(struct btf_var_secinfo)},
    [BTF_KIND_DECL_TAG] = {sizeof(struct btf_decl_tag), 0},
    [BTF_KIND_ENUM64] = {0, sizeof(struct btf_enum64)},
};

struct extraction {
    struct bytes strings;
    struct bytes types;
    VECTOR(uint32_t) offsets; /* of the kernel's types, from id 1 on */
    VECTOR(uint32_t) chosen;  /* their ids, in the excerpt's order */
    struct map new_ids;
    struct text new_types;
    struct text new_strings;
};

static void extraction_deinit(struct extraction *extraction)
{
    free(extraction->offsets.items);
    free(extraction->chosen.items);
    map_deinit(&extraction->new_ids);
    text_deinit(&extraction->new_types);
    text_deinit(&extraction->new_strings);
}

/* Returns a type's id in the excerpt. */
static uint32_t choose(struct extraction *extraction, uint32_t id)
{
    const uintptr_t known = (uintptr_t)map_get(&extraction->new_ids, id);

    if (known || !id || id > extraction->offsets.count)
        return (uint32_t)known;
    extraction->new_types.failed |= !VECTOR_PUSH(&extraction->chosen, id) ||
                                    !map_put(&extraction->new_ids, id, (void *)extraction->chosen.count);
    return (uint32_t)extraction->chosen.count;
}

/* The table is known to end in a NUL. */
static const char *name_at(const struct extraction *extraction, uint32_t offset)
{
    return offset < extraction->strings.size ? (const char *)extraction->strings.data + offset : "";
}

static uint32_t copy_name(struct extraction *extraction, uint32_t offset)
{
    const char *name = name_at(extraction, offset);
    const size_t new_offset = *name ? extraction->new_strings.chars.count : 0;

    if (*name)
        text_append_bytes(&extraction->new_strings, name, strlen(name) + 1);
    return (uint32_t)new_offset;
}

/* A relocation asks only that a pointer be a pointer, and an enum an enum. */
static void copy_type(struct extraction *extraction, const struct btf_type *type)
{
    struct text *out = &extraction->new_types;
    struct btf_type copy = {
        .name_off = copy_name(extraction, type->name_off), .info = type->info, .size = type->size};

    if (btf_is_ptr(type))
        copy.type = 0;
    else if (btf_is_mod(type) || btf_is_typedef(type))
        copy.type = choose(extraction, type->type);
    else if (!btf_is_composite(type))
        copy.info -= btf_vlen(type);
    text_append_bytes(out, &copy, sizeof(copy));

    if (btf_is_array(type)) {
        const struct btf_array *array = btf_array(type);

        text_append_bytes(out,
                          &(struct btf_array){choose(extraction, array->type),
                                              choose(extraction, array->index_type), array->nelems},
                          sizeof(*array));
    } else {
        text_append_bytes(out, type + 1, extra_sizes[btf_kind(type)].fixed);
    }
    for (uint16_t i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = &btf_members(type)[i];

        text_append_bytes(out,
                          &(struct btf_member){copy_name(extraction, member->name_off),
                                               choose(extraction, member->type), member->offset},
                          sizeof(*member));
    }
}

/* The names of the structures that we read. */
struct wanted {
    struct interner names;
    bool starts[1 << 12]; /* by start_of(): spares most of the kernel's 12,000 structures a look-up */
};

static void wanted_deinit(struct wanted *wanted)
{
    interner_deinit(&wanted->names);
}

static size_t start_of(const char *name)
{
    return (size_t)(name[0] & 63) << 6 | (size_t)(name[0] ? name[1] & 63 : 0);
}

static struct error *list_wanted(const struct btf *own, struct wanted *wanted)
{
    for (uint32_t id = 1; id < btf__type_cnt(own); id++) {
        const struct btf_type *type = btf__type_by_id(own, id);
        const char *name = btf__name_by_offset(own, type->name_off);

        if (btf_is_struct(type) && *name) {
            TRY_ALLOC(interner_string(&wanted->names, name));
            wanted->starts[start_of(name)] = true;
        }
    }
    return NULL;
}

static bool is_wanted(const struct wanted *wanted, const char *name)
{
    return wanted->starts[start_of(name)] &&
           interner_find(&wanted->names, name, strlen(name), &(uint32_t){0});
}

/* One pass, which notes where each type is and chooses the structures whose names `own` has too. */
static struct error *scan_types(struct extraction *extraction, const struct btf *own)
{
    SCOPED(wanted) struct wanted wanted = {0};
    const struct bytes types = extraction->types;

    TRY(list_wanted(own, &wanted));
    TRY_ALLOC(VECTOR_RESERVE(&extraction->offsets, types.size / sizeof(struct btf_type)));
    for (size_t at = 0; at < types.size;) {
        const struct btf_type *type = (const struct btf_type *)(types.data + at);

        if (types.size - at < sizeof(*type) || btf_kind(type) >= ARRAY_SIZE(extra_sizes))
            return error_new("the kernel's BTF has a kind of type that we do not know");
        extraction->offsets.items[extraction->offsets.count++] = (uint32_t)at;
        at += sizeof(*type) + extra_sizes[btf_kind(type)].fixed +
              (size_t)extra_sizes[btf_kind(type)].each * btf_vlen(type);
        if (at > types.size)
            return error_new("the kernel's BTF is cut short");
        if (btf_is_struct(type) && is_wanted(&wanted, name_at(extraction, type->name_off)))
            choose(extraction, (uint32_t)extraction->offsets.count);
    }
    return NULL;
}

/* Appends BTF that has each of `kernel`'s structures whose name `own` has too, and all that they hold by
 * value. */
static struct error *btf_excerpt_make(struct bytes kernel, const struct btf *own, struct text *excerpt)
{
    SCOPED(extraction) struct extraction extraction = {0};
    struct reader reader = reader_at(kernel, 0);
    struct btf_header header;

    reader_copy(&reader, &header, sizeof(header));
    reader = reader_at(kernel, (uint64_t)header.hdr_len + header.str_off);
    extraction.strings = reader_take(&reader, header.str_len);
    reader = reader_at(kernel, (uint64_t)header.hdr_len + header.type_off);
    if (header.magic != BTF_MAGIC || !extraction.strings.size ||
        extraction.strings.data[extraction.strings.size - 1] || reader.position % sizeof(uint32_t))
        return error_new("the kernel's BTF has a header that we do not know");
    extraction.types = reader_take(&reader, header.type_len);
    TRY(scan_types(&extraction, own));

    /* Copying a type appends its members' types to `chosen`. */
    text_append_bytes(&extraction.new_strings, "", 1);
    for (size_t i = 0; i < extraction.chosen.count; i++)
        copy_type(&extraction, (const void *)(extraction.types.data +
                                              extraction.offsets.items[extraction.chosen.items[i] - 1]));

    const uint32_t types_size = (uint32_t)extraction.new_types.chars.count,
                   strings_size = (uint32_t)extraction.new_strings.chars.count;
    header = (struct btf_header){BTF_MAGIC, BTF_VERSION, 0,          sizeof(header),
                                 0,         types_size,  types_size, strings_size};
    text_append_bytes(excerpt, &header, sizeof(header));
    text_append_bytes(excerpt, text_string(&extraction.new_types), types_size);
    text_append_bytes(excerpt, text_string(&extraction.new_strings), strings_size);
    TRY_ALLOC(!excerpt->failed && !extraction.new_types.failed && !extraction.new_strings.failed);
    return NULL;
}

/* Newer kernels let the file be mapped. On older ones it is read, a page per call. */
static void *map_kernel_btf(size_t *size)
{
    AUTO_CLOSE int fd = open(KERNEL_BTF, O_RDONLY | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status))
        return MAP_FAILED;
    *size = (size_t)status.st_size;

    void *bytes = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes != MAP_FAILED)
        return bytes;
    bytes = mmap(NULL, *size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (bytes == MAP_FAILED || file_read_at(fd, bytes, *size, 0))
        return bytes;
    munmap(bytes, *size);
    return MAP_FAILED;
}

struct error *btf_excerpt_write(const struct btf *own, int fd)
{
    SCOPED(text) struct text excerpt = {0};
    size_t size;
    void *kernel = map_kernel_btf(&size);

    if (kernel == MAP_FAILED)
        return error_errno(errno, "cannot read " KERNEL_BTF);

    AUTO(error) struct error *unusable = btf_excerpt_make((struct bytes){kernel, size}, own, &excerpt);
    const size_t wanted = unusable ? size : excerpt.chars.count;
    const bool is_written = write(fd, unusable ? kernel : excerpt.chars.items, wanted) == (ssize_t)wanted;

    munmap(kernel, size);
    return is_written ? NULL : error_new("cannot keep the kernel's types in memory");
}
