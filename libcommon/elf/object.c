#include "elf/object.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>

#include "base/file.h"
#include "base/hash.h"
#include "elf/debug_sup.h"
#include "elf/notes.h"

enum {
    MAX_SEGMENTS = 4096,
    MAX_NOTES_SIZE = 1 << 20,
    MAX_SECTION_NAMES_SIZE = 4 << 20,
    COST_OF_SECTION = 320, /* what libelf allocates for each */
};

/*
 * libelf allocates at once for all the sections that a file claims, and through the first section's header it
 * can claim billions. A check beforehand would race with the file's owner. So libelf begins on a stub that is
 * empty but for the ELF header, and the real file then takes over the stub's descriptor.
 */
static Elf *begin_elf(struct object *object)
{
    const off_t size = object->status.st_size;
    uint8_t header[sizeof(Elf64_Ehdr)];
    const size_t header_size = MIN(sizeof(header), (size_t)size);
    AUTO_CLOSE int stub = memfd_create("header", MFD_CLOEXEC);
    struct rlimit limit;

    elf_version(EV_CURRENT);
    if (stub < 0 || getrlimit(RLIMIT_FSIZE, &limit) || (rlim_t)size > limit.rlim_cur)
        return elf_begin(object->fd, ELF_C_READ, NULL);
    if (!file_read_at(object->fd, header, header_size, 0) || ftruncate(stub, size) ||
        write(stub, header, header_size) != (ssize_t)header_size)
        return NULL;

    Elf *elf = elf_begin(stub, ELF_C_READ, NULL);
    if (dup3(object->fd, stub, O_CLOEXEC) < 0) {
        elf_end(elf);
        return NULL;
    }
    close(object->fd);
    object->fd = take_fd(&stub);
    return elf;
}

/* libelf and libdw read the sections' names by themselves, at any size, and unpack them. */
static bool budget_section_headers(struct object *object)
{
    GElf_Shdr header = {0};
    size_t count = 0, names;

    elf_getshdrnum(object->elf, &count);
    if (!elf_getshdrstrndx(object->elf, &names))
        gelf_getshdr(elf_getscn(object->elf, names), &header);
    if ((header.sh_flags & SHF_COMPRESSED) || header.sh_size > MAX_SECTION_NAMES_SIZE)
        return false;
    return object_spend_budget(object, count * COST_OF_SECTION + header.sh_size);
}

static struct error *read_headers(struct object *object)
{
    size_t count;

    object->elf = begin_elf(object);
    object->cache->budget.fd = object->fd;
    if (!object->elf || elf_kind(object->elf) != ELF_K_ELF || !gelf_getehdr(object->elf, &object->header))
        return error_new("not an ELF file");
    if (object->header.e_ident[EI_DATA] != ELFDATA2LSB)
        return error_new("a big-endian ELF file, which is not supported");
    if (!budget_section_headers(object))
        return error_new("its section headers are damaged or too large");
    if (elf_getphdrnum(object->elf, &count) || count > MAX_SEGMENTS)
        return error_new("damaged ELF program headers");
    for (int i = 0; i < (int)count; i++) {
        GElf_Phdr segment;

        if (!gelf_getphdr(object->elf, i, &segment))
            return error_new("damaged ELF program headers");
        TRY_ALLOC(VECTOR_PUSH(&object->segments, segment));
    }
    return NULL;
}

/* The build id is on the first page, and the section headers are on the last. */
static uint64_t take_fingerprint(const struct object *object)
{
    const uint64_t length = (uint64_t)object->status.st_size;
    uint8_t pages[2][4096] = {0};
    const size_t size = MIN(length, sizeof(pages[0]));

    if (!file_read_at(object->fd, pages[0], size, 0) ||
        !file_read_at(object->fd, pages[1], size, length - size))
        return 0;
    return hash_bytes(pages, sizeof(pages));
}

uint64_t object_hash_file(const struct object *object, int fd, uint64_t file_offset)
{
    const uint64_t length = (uint64_t)object->status.st_size;
    uint8_t block[32 << 10];
    uint64_t hash = 1;

    for (uint64_t done = 0; done < length; done += sizeof(block)) {
        const size_t size = MIN(length - done, sizeof(block));

        if (!file_read_at(fd, block, size, file_offset + done))
            return 0;
        hash = hash_word(hash) + hash_bytes(block, size);
    }
    return hash;
}

uint64_t object_take_digest(struct object *object)
{
    return object->digest = object->digest ?: object_hash_file(object, object->fd, 0);
}

struct error *object_from_fd(int fd, struct object **result)
{
    AUTO_CLOSE int owned = fd;
    AUTO(object) struct object *object = calloc(1, sizeof(*object));

    TRY_ALLOC(object);
    object->fd = take_fd(&owned);
    TRY_ALLOC(object->cache = calloc(1, sizeof(*object->cache)));
    if (fstat(object->fd, &object->status))
        return error_errno(errno, "fstat");
    if (timestamp_is_settled(object->status.st_ctim, clock_now()))
        object->intact_at = object->status.st_ctim;
    object->fingerprint = take_fingerprint(object);
    TRY(read_headers(object));
    object->build_id = build_id_from_bytes(object_note(object, "GNU", NT_GNU_BUILD_ID));
    if (!object->build_id.size && object->header.e_type == ET_REL &&
        object_debug_sup(object).is_supplementary)
        object->build_id = object_debug_sup(object).checksum;
    *result = TAKE(object);
    return NULL;
}

struct error *object_from_bytes(struct bytes image, struct object **result)
{
    AUTO_CLOSE int fd = memfd_create("object", MFD_CLOEXEC);

    if (fd < 0 || write(fd, image.data, image.size) != (ssize_t)image.size)
        return error_errno(errno, "cannot copy an ELF image");
    return object_from_fd(take_fd(&fd), result);
}

struct object *object_copy_range(int fd, uint64_t file_offset, uint64_t size)
{
    AUTO_CLOSE int memory = memfd_create("object", MFD_CLOEXEC);
    struct object *copy = NULL;

    if (memory >= 0 && sendfile(memory, fd, &(off_t){(off_t)file_offset}, size) == (ssize_t)size)
        error_free(object_from_fd(take_fd(&memory), &copy));
    if (copy)
        copy->intact_at = copy->status.st_ctim;
    return copy;
}

struct object *object_copy(const struct object *object)
{
    const uint64_t size = (uint64_t)object->status.st_size;
    AUTO(object)
    struct object *copy =
        read_budget_covers(&object->cache->budget, size) ? object_copy_range(object->fd, 0, size) : NULL;

    return copy && object_is_intact(object) ? TAKE(copy) : NULL;
}

static struct error *from_named_fd(int fd, const char *path, struct object **result)
{
    AUTO(object) struct object *object = NULL;

    TRY(object_from_fd(fd, &object));
    TRY_ALLOC(object->path = strdup(path));
    *result = TAKE(object);
    return NULL;
}

struct error *object_open(const char *path, struct object **result)
{
    const int fd = file_open_regular(AT_FDCWD, path);
    if (fd < 0)
        return errno == EINVAL ? error_new("%s: not a regular file", path) : error_errno(errno, "%s", path);

    struct error *error = from_named_fd(fd, path, result);
    return error ? error_context(error, "%s", path) : NULL;
}

struct object *object_try_open(int root, const char *path)
{
    const int fd = file_open_regular_in_root(root, path);
    struct object *object = NULL;

    if (fd >= 0)
        error_free(from_named_fd(fd, path, &object));
    if (object)
        object->is_foreign = root >= 0;
    return object;
}

void object_free(struct object *object)
{
    if (!object)
        return;
    elf_end(object->elf);
    if (object->cache) {
        map_deinit(&object->cache->ranges);
        map_deinit(&object->cache->sections);
        arena_deinit(&object->cache->bytes);
    }
    free(object->cache);
    close_if_open(&object->fd);
    free(object->path);
    free(object->segments.items);
    free(object);
}

/* A new ctime is mostly a rename or a deletion. The mtime alone is no proof, since `cp -p` sets it back. */
static bool has_same_contents(const struct object *object, const struct stat *now)
{
    if (object->digest)
        return object_hash_file(object, object->fd, 0) == object->digest;
    return timestamps_equal(now->st_mtim, object->status.st_mtim) &&
           take_fingerprint(object) == object->fingerprint;
}

bool object_is_intact(const struct object *object)
{
    struct object *mutable = (struct object *)object;
    struct stat now;

    if (object->is_rewritten || fstat(object->fd, &now) || now.st_size != object->status.st_size)
        return false;
    if (timestamps_equal(now.st_ctim, object->intact_at))
        return true;

    const bool is_settled = timestamp_is_settled(now.st_ctim, clock_now());
    mutable->is_rewritten = !has_same_contents(object, &now);
    if (is_settled)
        mutable->intact_at = now.st_ctim;
    return !object->is_rewritten;
}

bool object_is_truncated(const struct object *object)
{
    const GElf_Ehdr *header = &object->header;

    return header->e_shoff + (uint64_t)header->e_shnum * header->e_shentsize >
           (uint64_t)object->status.st_size;
}

const GElf_Phdr *object_segment(const struct object *object, uint32_t type)
{
    VECTOR_FOR_EACH (segment, &object->segments)
        if (segment->p_type == type)
            return segment;
    return NULL;
}

bool object_elf_address(const struct object *object, uint64_t file_offset, uint64_t *elf_address)
{
    VECTOR_FOR_EACH (segment, &object->segments) {
        if (segment->p_type == PT_LOAD && file_offset - segment->p_offset < segment->p_filesz) {
            *elf_address = file_offset - segment->p_offset + segment->p_vaddr;
            return true;
        }
    }
    return false;
}

/* Finds the file offset of `elf_address`. Returns how many bytes of its segment start there. */
static uint64_t locate(const struct object *object, uint64_t elf_address, uint64_t *file_offset)
{
    VECTOR_FOR_EACH (segment, &object->segments) {
        const uint64_t within = elf_address - segment->p_vaddr;

        if (segment->p_type == PT_LOAD && within < segment->p_filesz) {
            *file_offset = segment->p_offset + within;
            return segment->p_filesz - within;
        }
    }
    *file_offset = 0;
    return 0;
}

bool object_file_offset(const struct object *object, uint64_t elf_address, uint64_t *file_offset)
{
    return locate(object, elf_address, file_offset) > 0;
}

bool object_load_bias(const struct object *object, uint64_t file_offset, uint64_t address, uint64_t *bias)
{
    const uint64_t page = (uint64_t)getpagesize();

    /* A mapping takes in whole pages, and so parts of the segments next to its own. */
    VECTOR_FOR_EACH (segment, &object->segments) {
        const uint64_t slack = segment->p_offset % page;

        if (segment_is_code(segment) &&
            file_offset - (segment->p_offset - slack) < align_up(segment->p_filesz + slack, page)) {
            *bias = address - (file_offset - segment->p_offset + segment->p_vaddr);
            return true;
        }
    }
    return false;
}

const char *object_loader(const struct object *object)
{
    const GElf_Phdr *segment = object_segment(object, PT_INTERP);

    return segment
               ? bytes_string_at(object_range(object, segment->p_offset, MIN(segment->p_filesz, PATH_MAX)), 0)
               : "";
}

bool object_uses_musl(const struct object *object)
{
    return strstr(object_loader(object), "ld-musl-");
}

bool object_is_program(const struct object *object)
{
    uint64_t value;

    return object->header.e_type == ET_EXEC || object_dynamic_entry(object, DT_DEBUG, &value) ||
           (object_dynamic_entry(object, DT_FLAGS_1, &value) && (value & DF_1_PIE));
}

size_t object_read(const struct object *object, uint64_t elf_address, void *buffer, size_t size)
{
    uint64_t file_offset;
    const uint64_t available = locate(object, elf_address, &file_offset);

    size = MIN(size, available);
    return file_read_at(object->fd, buffer, size, file_offset) && object_is_intact(object) ? size : 0;
}

struct bytes object_loaded_range(const struct object *object, uint64_t elf_address, uint64_t size)
{
    uint64_t file_offset;
    const uint64_t available = locate(object, elf_address, &file_offset);

    return object_range(object, file_offset, MIN(size, available));
}

bool object_next_section(const struct object *object, struct elf_section *section)
{
    while ((section->handle = elf_nextscn(object->elf, section->handle)))
        if (gelf_getshdr(section->handle, &section->header))
            return true;
    return false;
}

/* Finds a section by `name`, or by `type` if that is NULL. */
static Elf_Scn *find_section(const struct object *object, const char *name, uint32_t type, GElf_Shdr *result)
{
    size_t names;

    if (elf_getshdrstrndx(object->elf, &names))
        return NULL;
    OBJECT_FOR_EACH_SECTION (section, object) {
        if (section.header.sh_type == SHT_NOBITS || !section.header.sh_size)
            continue;
        if (name ? !strcmp(elf_strptr(object->elf, names, section.header.sh_name) ?: "", name)
                 : section.header.sh_type == type) {
            if (result)
                *result = section.header;
            return section.handle;
        }
    }
    return NULL;
}

Elf_Scn *object_section_named(const struct object *object, const char *name, GElf_Shdr *header)
{
    return find_section(object, name, SHT_NULL, header);
}

Elf_Scn *object_section_of_type(const struct object *object, uint32_t type, GElf_Shdr *header)
{
    return find_section(object, NULL, type, header);
}

static struct bytes find_note(struct bytes notes, uint64_t alignment, const char *owner, uint32_t type)
{
    struct reader reader = reader_at(notes, 0);
    struct bytes contents;

    return notes_find_next(&reader, alignment, owner, type, &contents) ? contents : (struct bytes){0};
}

/* Takes `size` from `left`, if it is there. */
static bool take_from(uint64_t *left, uint64_t size)
{
    if (size > *left)
        return false;
    *left -= size;
    return true;
}

struct bytes object_note(const struct object *object, const char *owner, uint32_t type)
{
    uint64_t left = MAX_NOTES_SIZE;
    struct bytes note = {0};

    VECTOR_FOR_EACH (segment, &object->segments)
        if (!note.size && segment->p_type == PT_NOTE && take_from(&left, segment->p_filesz))
            note = find_note(object_range(object, segment->p_offset, segment->p_filesz), segment->p_align,
                             owner, type);

    /* A debug file's segments may not lead to its notes, and Go's linker puts only one note in a segment. */
    left = MAX_NOTES_SIZE;
    for (struct elf_section section = {0}; !note.size && object_next_section(object, &section);)
        if (section.header.sh_type == SHT_NOTE && !(section.header.sh_flags & SHF_COMPRESSED) &&
            take_from(&left, section.header.sh_size))
            note = find_note(object_section_bytes(object, section.handle), section.header.sh_addralign, owner,
                             type);
    return note;
}

bool object_dynamic_entry(const struct object *object, int64_t tag, uint64_t *value)
{
    const GElf_Phdr *dynamic = object_segment(object, PT_DYNAMIC);
    const size_t word_size = gelf_fsize(object->elf, ELF_T_ADDR, 1, EV_CURRENT);
    uint8_t entries[4096];

    if (!dynamic)
        return false;

    const size_t size =
        object_read(object, dynamic->p_vaddr, entries, MIN(sizeof(entries), dynamic->p_filesz));
    for (struct reader reader = reader_at((struct bytes){entries, size}, 0);;) {
        const int64_t its_tag = reader_signed(&reader, word_size);

        *value = reader_unsigned(&reader, word_size);
        if (reader.failed || its_tag == DT_NULL)
            return false;
        if (its_tag == tag)
            return true;
    }
}
