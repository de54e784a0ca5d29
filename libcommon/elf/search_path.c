#include "elf/search_path.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "bpf/abi/arch.h"

/* The format of /etc/ld.so.cache. Strings are at offsets from the magic, which an older table may precede. */
static const char cache_magic[] = "glibc-ld.so.cache1.1";
enum {
    CACHE_COUNT_OFFSET = 20,
    CACHE_ENTRIES_OFFSET = 48,
    CACHE_MAX_SIZE = 16 << 20,
};

struct cache_entry {
    uint32_t flags;
    uint32_t name;
    uint32_t path;
    uint32_t unused;
    uint64_t hwcap; /* not 0 for a variant that needs a newer processor */
};

char *search_loader_cache_bytes(struct bytes file, const char *name, bool as_prefix)
{
    const uint8_t *start = memmem(file.data, file.size, cache_magic, strlen(cache_magic));
    if (!start)
        return NULL;

    const struct bytes cache = {start, file.size - (size_t)(start - file.data)};
    struct reader count = reader_at(cache, CACHE_COUNT_OFFSET),
                  entries = reader_at(cache, CACHE_ENTRIES_OFFSET);

    for (uint32_t left = reader_u32(&count); left > 0 && !entries.failed; left--) {
        struct cache_entry entry;

        reader_copy(&entries, &entry, sizeof(entry));
        if (entry.flags == ARCH_LOADER_CACHE_FLAGS && !entry.hwcap &&
            !strncmp(bytes_string_at(cache, entry.name), name, strlen(name) + !as_prefix))
            return strdup(bytes_string_at(cache, entry.path));
    }
    return NULL;
}

char *search_loader_cache(int root, const char *name, bool as_prefix)
{
    AUTO_CLOSE int fd = file_open_regular_in_root(root, "/etc/ld.so.cache");
    struct stat status;

    if (fd < 0 || fstat(fd, &status) || status.st_size > CACHE_MAX_SIZE)
        return NULL;

    const size_t size = (size_t)status.st_size;
    AUTO_FREE uint8_t *file = malloc(size + 1);
    if (!file || !file_read_at(fd, file, size, 0))
        return NULL;
    return search_loader_cache_bytes((struct bytes){file, size}, name, as_prefix);
}

char *search_directories(int root, const char *directories, const char *name)
{
    for (size_t length; directories && *directories; directories += length + (directories[length] == ':')) {
        char *path;

        length = strcspn(directories, ":");
        if (!length || asprintf(&path, "%.*s/%s", (int)length, directories, name) < 0)
            continue;

        AUTO_CLOSE int fd = file_open_regular_in_root(root, path);
        if (fd >= 0)
            return path;
        free(path);
    }
    return NULL;
}

bool library_has_stem(const char *file_name, const char *stem)
{
    const size_t length = strlen(stem);

    if (!strncmp(file_name, stem, length))
        return !file_name[length] ||
               (file_name[length] == '.' && isdigit((unsigned char)file_name[length + 1]));
    if (!path_ends_with(stem, ".so"))
        return false;

    const size_t bare_length = length - strlen(".so");
    if (strncmp(file_name, stem, bare_length) != 0 || file_name[bare_length] != '-')
        return false;

    const char *version = file_name + bare_length + 1;
    const size_t version_length = strspn(version, "0123456789.");
    return version_length > 1 && !strncmp(version + version_length - 1, ".so", strlen(".so"));
}

static DIR *open_directory(int root, const char *directory)
{
    if (root < 0)
        return file_open_directory(AT_FDCWD, directory);

    AUTO_CLOSE int fd = file_open_directory_in_root(root, directory);
    return fd < 0 ? NULL : file_open_directory(fd, ".");
}

char *search_library_directory(int root, const char *directory, const char *name, bool any_version)
{
    AUTO(directory) DIR *listing = any_version ? open_directory(root, directory) : NULL;
    char newest[NAME_MAX + 1] = "";

    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (library_has_stem(entry->d_name, name) && strverscmp(entry->d_name, newest) > 0)
            snprintf(newest, sizeof(newest), "%s", entry->d_name);
    return search_directories(root, directory, newest[0] ? newest : name);
}
