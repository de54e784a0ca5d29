#include "symbols/debug_file.h"

#include <limits.h>
#include <stdio.h>
#include <zlib.h>

#include "base/file.h"
#include "base/text.h"
#include "elf/identity.h"

static const struct path_scheme {
    const char *prefix;
    const char *after_first_byte;
    const char *endings[2]; /* by role */
} schemes[] = {
    {".build-id/", "/", {".debug", ""}},
    {"", "/", {".debug", ""}}, /* the directory is itself a .build-id */
    {"buildid/", "", {"/debuginfo", "/executable"}},
    {"", "", {"/debuginfo", "/executable"}},
};

struct object *debug_file_by_build_id(int root, const char *directory, const struct build_id *id,
                                      enum file_role role)
{
    struct build_id sized = *id;

    /* An id from the kernel has lost its length. */
    for (sized.size = build_id_min_size(id); id->size && sized.size <= BUILD_ID_MAX_SIZE; sized.size++) {
        const struct build_id_text text = build_id_format(&sized);

        for (const struct path_scheme *scheme = schemes; scheme < schemes + ARRAY_SIZE(schemes); scheme++) {
            char path[PATH_MAX];

            snprintf(path, sizeof(path), "%s/%s%.2s%s%s%s", directory, scheme->prefix, text.hex,
                     scheme->after_first_byte, text.hex + 2, scheme->endings[role]);
            AUTO(object) struct object *object = object_try_open(root, path);
            if (object && object_has_id(object, id))
                return TAKE(object);
        }
    }
    return NULL;
}

/* A file larger than this is not worth the wait for its checksum. */
#define MAX_CHECKSUMMED_SIZE (UINT64_C(16) << 30)

static bool has_checksum(const struct object *object, uint32_t expected)
{
    const uint64_t length = (uint64_t)object->status.st_size;
    uint8_t block[65536];
    uLong crc = crc32(0, NULL, 0);

    if (length > MAX_CHECKSUMMED_SIZE || length > object_size_to_scan(object))
        return false;
    for (uint64_t done = 0; done < length; done += sizeof(block)) {
        const uInt size = (uInt)MIN(sizeof(block), length - done);

        if (!file_read_at(object->fd, block, size, done))
            return false;
        crc = crc32(crc, block, size);
    }
    return crc == expected;
}

struct object *debug_file_by_debuglink(int root, const struct object *program, const char *path)
{
    /* Where gdb looks: what goes before the program's directory, and what after. */
    static const char *const places[][2] = {{"", ""}, {"", ".debug/"}, {SYSTEM_DEBUG_DIRECTORY, ""}};
    struct reader link = reader_at(object_section_bytes_named(program, ".gnu_debuglink"), 0);
    const char *name = path_base_name(reader_string(&link));

    reader_align(&link, 4);
    const uint32_t checksum = reader_u32(&link);
    for (size_t i = 0; i < ARRAY_SIZE(places) && !link.failed; i++) {
        char candidate[PATH_MAX];

        snprintf(candidate, sizeof(candidate), "%s%.*s%s%s", places[i][0], (int)(path_base_name(path) - path),
                 path, places[i][1], name);
        AUTO(object) struct object *object = object_try_open(root, candidate);
        if (object && has_checksum(object, checksum))
            return TAKE(object);
    }
    return NULL;
}

static bool is_installed(const char *path)
{
    char resolved[PATH_MAX], directory[PATH_MAX];

    return realpath(path, resolved) && realpath(SYSTEM_DEBUG_DIRECTORY, directory) &&
           has_prefix(resolved, directory) && resolved[strlen(directory)] == '/';
}

struct object *debug_file_by_path(int root, const struct module *module, const struct object *referrer,
                                  const char *path)
{
    const bool is_foreign = referrer == module->object ? module->root >= 0 : referrer->is_foreign;
    const char *origin = referrer->path ?: module->path;
    char resolved[PATH_MAX], joined[2 * PATH_MAX];

    if (root < 0 && realpath(origin, resolved))
        origin = resolved;
    snprintf(joined, sizeof(joined), "%.*s%s", path[0] == '/' ? 0 : (int)(path_base_name(origin) - origin),
             origin, path);
    return root < 0 && is_foreign && !is_installed(joined) ? NULL : object_try_open(root, joined);
}
