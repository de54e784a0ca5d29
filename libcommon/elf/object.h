/*
 * One ELF file, held open. The descriptor outlives the file's deletion and the end of its container.
 *
 * Opening reads only the headers and notes; the rest is read when asked for. The file is read and never
 * mapped, so its owner cannot kill us by truncating it. One that has been rewritten in place yields nothing
 * more, since its new bytes would give wrong names. Nor does one that has used up its budget.
 *
 * Three kinds of number locate a byte: an `address` in some process, a `file_offset`, and the
 * `elf_address` that symbols and unwind data use.
 */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>
#include <sys/stat.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/map.h"
#include "base/vector.h"
#include "elf/build_id.h"

enum {
    READ_BUDGET_BASE = 8 << 20,
    READ_BUDGET_PER_BYTE = 32, /* glibc's debug files cost 3 to 14 */
};

/*
 * How much memory one file may cost. Start with only `fd` set.
 *
 * Holes and compression let a file claim gigabytes at no cost to its owner. So the total that is read from it
 * and decompressed is bounded by a multiple of the bytes that it really holds, and by base/memory.h.
 */
struct read_budget {
    int fd;
    uint64_t total; /* 0 until it is needed */
    uint64_t spent;
    bool has_refused;
    uint64_t beyond_memory_limit; /* the largest size refused only by the limit of base/memory.h */
};

/* Whether there is room for `size` bytes that will soon be freed. */
bool read_budget_covers(struct read_budget *budget, uint64_t size);

/* What object_range() and object_section_bytes() have read. It grows even while the object is const. */
struct read_cache {
    struct read_budget budget;
    struct map ranges;   /* by file offset: the longest that was asked for */
    struct map sections; /* by index: whether each that was counted in the budget could be read */
    struct arena bytes;  /* of the ranges, and of sections that libelf could not decompress */
};

/* The limit on one read, before or after decompression. It is also the limit of 32-bit DWARF. */
#define OBJECT_MAX_READ_SIZE ((UINT64_C(4) << 30) - 1)

struct object {
    int fd;
    struct stat status;        /* when it was opened */
    uint64_t fingerprint;      /* a hash of its first and last page at that time */
    uint64_t digest;           /* a hash of all of it; 0 unless object_take_digest() was called */
    struct timespec intact_at; /* the last ctime under which it is known to have been the same */
    bool is_rewritten;
    Elf *elf;
    char *path;      /* that it was opened by; NULL if that was a descriptor */
    bool is_foreign; /* that path is in another root than ours */
    GElf_Ehdr header;
    VECTOR(GElf_Phdr) segments;
    struct build_id build_id;
    struct read_cache *cache;
};

/* Takes over `fd`, whether it succeeds or not. */
struct error *object_from_fd(int fd, struct object **result);

/* Makes an object of a copy of an image in memory. */
struct error *object_from_bytes(struct bytes image, struct object **result);

/* Returns a private copy in memory, or NULL. */
struct object *object_copy(const struct object *object);

/* The same of an ELF file that lies within the file `fd`. */
struct object *object_copy_range(int fd, uint64_t file_offset, uint64_t size);

/* Opens a file by name. An error names the file. */
struct error *object_open(const char *path, struct object **result);

/* Returns the ELF file at `path` inside the directory `root`, or in our own root if that is -1; or NULL. */
struct object *object_try_open(int root, const char *path);

void object_free(struct object *object);
DEFINE_AUTO(object)

/* Hashes the whole file, so that object_is_intact() can tell a touch from a write. 0 if it cannot be read. */
uint64_t object_take_digest(struct object *object);

/* Returns the digest that the object would have if it were at that place in the file `fd`. */
uint64_t object_hash_file(const struct object *object, int fd, uint64_t file_offset);

/* False once the file has been rewritten, or may have been. */
bool object_is_intact(const struct object *object);

/* True if the section headers, which come last, lie past the end of the file. */
bool object_is_truncated(const struct object *object);

/* Returns how many bytes are worth reading for a search or a checksum: all, unless it is nearly all holes. */
uint64_t object_size_to_scan(const struct object *object);

static inline bool segment_is_code(const GElf_Phdr *segment)
{
    return segment->p_type == PT_LOAD && (segment->p_flags & PF_X);
}

/* Returns the first segment of a type, or NULL. */
const GElf_Phdr *object_segment(const struct object *object, uint32_t type);

/* Convert through the loaded segment that holds the byte. False if none does. */
bool object_elf_address(const struct object *object, uint64_t file_offset, uint64_t *elf_address);
bool object_file_offset(const struct object *object, uint64_t elf_address, uint64_t *file_offset);

/* Finds the load bias, given that code from `file_offset` is mapped at `address`. */
bool object_load_bias(const struct object *object, uint64_t file_offset, uint64_t address, uint64_t *bias);

/* Returns the path of the loader that a program asks for, or "". */
const char *object_loader(const struct object *object);

/* Whether that is musl's, which is its C library too. */
bool object_uses_musl(const struct object *object);

/* Whether it is a program, and not a library. */
bool object_is_program(const struct object *object);

/* Copies up to `size` bytes from `elf_address`, stopping at the end of the segment. Returns how many. */
size_t object_read(const struct object *object, uint64_t elf_address, void *buffer, size_t size);

/* Counts `size` bytes that will live as long as the object against its limits. False if they do not fit. */
bool object_spend_budget(const struct object *object, uint64_t size);

/* These return bytes that live as long as the object, or none: a range of the file, ... */
struct bytes object_range(const struct object *object, uint64_t file_offset, uint64_t size);

/* ... up to `size` bytes from `elf_address`, stopping at the end of the segment, ... */
struct bytes object_loaded_range(const struct object *object, uint64_t elf_address, uint64_t size);

/* ... a section's contents, decompressed (`section` may be NULL), ... */
struct bytes object_section_bytes(const struct object *object, Elf_Scn *section);

/* ... or those of the first section with that name. */
struct bytes object_section_bytes_named(const struct object *object, const char *name);

struct elf_section {
    Elf_Scn *handle;
    GElf_Shdr header;
};

/* Declares `section` as each section whose header can be read, in turn. */
#define OBJECT_FOR_EACH_SECTION(section, object) \
    for (struct elf_section section = {0}; object_next_section(object, &(section));)

bool object_next_section(const struct object *object, struct elf_section *section);

/* Return the first section with that name or type that has contents, or NULL. `header` may be NULL. */
Elf_Scn *object_section_named(const struct object *object, const char *name, GElf_Shdr *header);
Elf_Scn *object_section_of_type(const struct object *object, uint32_t type, GElf_Shdr *header);

/* Returns the contents of a note, or none. */
struct bytes object_note(const struct object *object, const char *owner, uint32_t type);

/* Finds an entry of the dynamic segment. */
bool object_dynamic_entry(const struct object *object, int64_t tag, uint64_t *value);
