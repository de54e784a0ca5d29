#include "capture/btf_excerpt.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/interner.h"
#include "base/map.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

/* What follows a type's header: one part, and one for each of its members. */
static const struct {
    uint8_t fixed;
    uint8_t each;
} trailers[] = {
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

struct cutting {
    struct bytes strings;
    VECTOR(const struct btf_type *) types; /* the kernel's, from id 1 on */
    VECTOR(uint32_t) chosen;               /* their ids, in the excerpt's order */
    struct map new_ids;
    struct text new_types;
    struct text new_strings;
};

static void cutting_deinit(struct cutting *cutting)
{
    free((void *)cutting->types.items);
    free(cutting->chosen.items);
    map_deinit(&cutting->new_ids);
    text_deinit(&cutting->new_types);
    text_deinit(&cutting->new_strings);
}

/* Returns a type's id in the excerpt. */
static uint32_t choose(struct cutting *cutting, uint32_t id)
{
    const uintptr_t known = (uintptr_t)map_get(&cutting->new_ids, id);

    if (known || !id || id > cutting->types.count)
        return (uint32_t)known;
    cutting->new_types.failed |=
        !VECTOR_PUSH(&cutting->chosen, id) || !map_put(&cutting->new_ids, id, (void *)cutting->chosen.count);
    return (uint32_t)cutting->chosen.count;
}

static uint32_t copy_name(struct cutting *cutting, uint32_t offset)
{
    const char *name = bytes_string_at(cutting->strings, offset);
    const size_t new_offset = *name ? cutting->new_strings.chars.count : 0;

    if (*name)
        text_append_bytes(&cutting->new_strings, name, strlen(name) + 1);
    return (uint32_t)new_offset;
}

/* A relocation asks only that a pointer be a pointer, and an enum an enum. */
static void copy_type(struct cutting *cutting, const struct btf_type *type)
{
    struct text *out = &cutting->new_types;
    struct btf_type copy = {
        .name_off = copy_name(cutting, type->name_off), .info = type->info, .size = type->size};

    if (btf_is_ptr(type))
        copy.type = 0;
    else if (btf_is_mod(type) || btf_is_typedef(type))
        copy.type = choose(cutting, type->type);
    else if (!btf_is_composite(type))
        copy.info -= btf_vlen(type);
    text_append_bytes(out, &copy, sizeof(copy));

    if (btf_is_array(type)) {
        const struct btf_array *array = btf_array(type);

        text_append_bytes(out,
                          &(struct btf_array){choose(cutting, array->type),
                                              choose(cutting, array->index_type), array->nelems},
                          sizeof(*array));
    } else {
        text_append_bytes(out, type + 1, trailers[btf_kind(type)].fixed);
    }
    for (uint16_t i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = &btf_members(type)[i];

        text_append_bytes(out,
                          &(struct btf_member){copy_name(cutting, member->name_off),
                                               choose(cutting, member->type), member->offset},
                          sizeof(*member));
    }
}

static struct error *list_types(struct cutting *cutting, struct bytes types)
{
    TRY_ALLOC(VECTOR_RESERVE(&cutting->types, types.size / sizeof(struct btf_type)));
    for (size_t at = 0; at < types.size;) {
        const struct btf_type *type = (const struct btf_type *)(types.data + at);

        if (types.size - at < sizeof(*type) || btf_kind(type) >= ARRAY_SIZE(trailers))
            return error_new("the kernel's BTF has a kind of type that we do not know");
        at += sizeof(*type) + trailers[btf_kind(type)].fixed +
              (size_t)trailers[btf_kind(type)].each * btf_vlen(type);
        if (at > types.size)
            return error_new("the kernel's BTF is cut short");
        TRY_ALLOC(VECTOR_PUSH(&cutting->types, type));
    }
    return NULL;
}

static struct error *choose_namesakes(struct cutting *cutting, const struct btf *own)
{
    SCOPED(interner) struct interner wanted = {0};

    for (uint32_t id = 1; id < btf__type_cnt(own); id++) {
        const struct btf_type *type = btf__type_by_id(own, id);

        if (btf_is_struct(type) && type->name_off)
            TRY_ALLOC(interner_string(&wanted, btf__name_by_offset(own, type->name_off)));
    }
    for (uint32_t i = 0; i < cutting->types.count; i++) {
        const struct btf_type *type = cutting->types.items[i];
        const char *name = btf_is_struct(type) ? bytes_string_at(cutting->strings, type->name_off) : "";

        if (*name && interner_find(&wanted, name, strlen(name), &(uint32_t){0}))
            choose(cutting, i + 1);
    }
    return NULL;
}

struct error *btf_excerpt_make(struct bytes kernel, const struct btf *own, struct text *excerpt)
{
    SCOPED(cutting) struct cutting cutting = {0};
    struct reader reader = reader_at(kernel, 0);
    struct btf_header header;

    reader_copy(&reader, &header, sizeof(header));
    reader = reader_at(kernel, (uint64_t)header.hdr_len + header.str_off);
    cutting.strings = reader_take(&reader, header.str_len);
    reader = reader_at(kernel, (uint64_t)header.hdr_len + header.type_off);
    if (header.magic != BTF_MAGIC || !cutting.strings.size || reader.position % sizeof(uint32_t))
        return error_new("the kernel's BTF has a header that we do not know");
    TRY(list_types(&cutting, reader_take(&reader, header.type_len)));
    TRY(choose_namesakes(&cutting, own));

    /* Copying a type chooses more. */
    text_append_bytes(&cutting.new_strings, "", 1);
    for (size_t i = 0; i < cutting.chosen.count; i++)
        copy_type(&cutting, cutting.types.items[cutting.chosen.items[i] - 1]);

    const uint32_t types_size = (uint32_t)cutting.new_types.chars.count,
                   strings_size = (uint32_t)cutting.new_strings.chars.count;
    header = (struct btf_header){BTF_MAGIC, BTF_VERSION, 0,          sizeof(header),
                                 0,         types_size,  types_size, strings_size};
    text_append_bytes(excerpt, &header, sizeof(header));
    text_append_bytes(excerpt, text_string(&cutting.new_types), types_size);
    text_append_bytes(excerpt, text_string(&cutting.new_strings), strings_size);
    TRY_ALLOC(!excerpt->failed && !cutting.new_types.failed && !cutting.new_strings.failed);
    return NULL;
}

/* Newer kernels let it be mapped. Older ones give a page for each read. */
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
