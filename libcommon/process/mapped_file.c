#include "process/mapped_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/text.h"
#include "elf/object.h"

enum {
    LINK_SIZE = 80
};

bool mapped_file_exists(const char *path)
{
    return path[0] == '/' && path[1] != '/' && strcmp(path, "/dev/zero") != 0 &&
           strcmp(path, "/dev/zero (deleted)") != 0 && strcmp(path, "/anon_hugepage (deleted)") != 0;
}

bool mapped_file_is_memory(const char *path)
{
    return has_prefix(path, "/memfd:") || has_prefix(path, "/SYSV") || has_prefix(path, "/dev/shm/");
}

bool mapped_file_is_shared_anonymous(const char *path)
{
    return !strcmp(path, "/dev/zero (deleted)") || !strcmp(path, "/anon_hugepage (deleted)") ||
           has_prefix(path, "/SYSV");
}

size_t mapped_file_path_length(const char *path)
{
    static const char suffix[] = " (deleted)";
    const size_t length = strlen(path);

    return length > strlen(suffix) && path_ends_with(path, suffix) ? length - strlen(suffix) : length;
}

/* /proc/PID/maps writes a newline as \012, and those four characters as they are. */
static bool is_listed_as(const char *name, const char *listed)
{
    static const char newline[] = "\\012";

    for (; *name; name++)
        if (*name == '\n' && has_prefix(listed, newline))
            listed += strlen(newline);
        else if (*name != *listed++)
            return false;
    return !*listed;
}

/* Only the last component is compared, because a link in /proc shows the path from our root. */
static bool link_has_name(int proc, const char *link, const char *path)
{
    char target[PATH_MAX];
    const ssize_t length = readlinkat(proc, link, target, sizeof(target) - 1);

    if (length < 0)
        return false;
    target[length] = '\0';
    target[mapped_file_path_length(target)] = '\0';
    return is_listed_as(path_base_name(target), path_base_name(path));
}

/* Both timestamps must be later: a deletion changes only the ctime, and anyone can set the mtime. */
static bool written_after(const struct stat *status, uint64_t time)
{
    const struct timespec written =
        timestamp_age(status->st_mtim, time) > timestamp_age(status->st_ctim, time) ? status->st_mtim
                                                                                    : status->st_ctim;

    return timestamp_age(written, time) < 0 && !timestamp_is_future(written);
}

/* For a route that is a link in /proc. */
static const char *name_link(const struct mapping_record *record, enum file_route route, char link[LINK_SIZE])
{
    if (route == FILE_BY_MAPPING)
        snprintf(link, LINK_SIZE, "%u/map_files/%" PRIx64 "-%" PRIx64, record->tid, record->start,
                 record->end);
    else
        snprintf(link, LINK_SIZE, "%u/exe", record->tid);
    return link;
}

static int open_candidate(int proc, const struct mapping_record *record, enum file_route route)
{
    char link[LINK_SIZE];

    if (route == FILE_IN_OUR_ROOT)
        return file_open_regular(AT_FDCWD, record->path);
    if (route == FILE_IN_ITS_ROOT) {
        AUTO_CLOSE int root = procfs_open_root(proc, record->tid);

        return root < 0 ? -1 : file_open_regular_in_root(root, record->path);
    }

    /* The name is read second, so that a file that was mapped there meanwhile is noticed. */
    AUTO_CLOSE int fd = file_open_regular(proc, name_link(record, route, link));
    if (fd < 0 || link_has_name(proc, link, record->path))
        return take_fd(&fd);
    errno = ESTALE;
    return -1;
}

/* On overlayfs and btrfs, stat() gives another device than the mapping; on overlayfs maybe another inode. */
static bool is_same_inode(int fd, const struct stat *status, const struct mapping_record *record,
                          enum file_route route)
{
    struct statfs file_system;

    if (status->st_ino == record->inode)
        return route != FILE_IN_OUR_ROOT || status->st_dev == record->device;
    return route == FILE_BY_MAPPING && !fstatfs(fd, &file_system) &&
           file_system.f_type == OVERLAYFS_SUPER_MAGIC;
}

int mapped_file_open(int proc, const struct mapping_record *record, enum file_route route)
{
    AUTO_CLOSE int fd = open_candidate(proc, record, route);
    struct stat status;

    if (fd < 0 || fstat(fd, &status))
        return -1;
    if (!record->build_id.size && !is_same_inode(fd, &status, record, route))
        errno = ESTALE;
    else if (written_after(&status, record->time))
        errno = ETXTBSY;
    else
        return take_fd(&fd);
    return -1;
}

bool mapped_file_stat(int proc, const struct mapping_record *record, enum file_route route,
                      struct stat *status)
{
    char link[LINK_SIZE];

    return !fstatat(proc, route == FILE_IN_OUR_ROOT ? record->path : name_link(record, route, link), status,
                    0);
}

bool mapped_file_is_in_place(int proc, const struct mapping_record *record, int fd)
{
    AUTO(stream) FILE *maps = file_open_stream(proc, procfs_path(record->tid, "maps").text);
    AUTO_FREE char *line = NULL;
    struct stat status;
    size_t capacity = 0;

    while (maps && getline(&line, &capacity, maps) > 0) {
        struct mapping_record now = {0};

        procfs_parse_mapping(line, &now);
        if (now.end <= record->start)
            continue;
        if (now.start <= record->start && now.is_data == record->is_data && !fstat(fd, &status) &&
            is_same_inode(fd, &status, &now, FILE_BY_MAPPING))
            return true;
        break;
    }
    if (maps || errno == ENOENT || errno == ESRCH)
        errno = ETXTBSY;
    return false;
}

enum {
    MAX_DISTANCE = 64 << 20, /* from a member's start to its code */
    MAX_SEGMENTS = 64,
    ZIP_HEADER_SIZE = 30, /* of a local file header, which ends with the sizes of the name and the padding */
    MAX_ZIP_HEADER_SIZE = ZIP_HEADER_SIZE + NAME_MAX + UINT16_MAX,
};

/* Returns the size of the ELF file at `start`, if the mapping has some of its code; else 0. */
static uint64_t embedded_elf_size(int fd, uint64_t start, const struct mapping_record *record)
{
    const uint64_t from = record->file_offset - start, to = from + record->end - record->start;
    Elf64_Phdr segments[MAX_SEGMENTS];
    Elf64_Ehdr header;
    bool has_code = false;

    if (!file_read_at(fd, &header, sizeof(header), start) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phnum > MAX_SEGMENTS ||
        !file_read_at(fd, segments, header.e_phnum * sizeof(*segments), start + header.e_phoff))
        return 0;

    uint64_t size = header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize;
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        const uint64_t end = segment->p_offset + segment->p_filesz;

        has_code |= segment_is_code(segment) && segment->p_offset < to && from < end;
        size = MAX(size, end);
    }
    return has_code ? size : 0;
}

/* Looks for the local file header that ends where the member starts. */
static bool read_zip_name(int fd, struct archive_member *member)
{
    const size_t size = MIN(member->start, MAX_ZIP_HEADER_SIZE);
    AUTO_FREE uint8_t *before = malloc(size);

    if (!before || !file_read_at(fd, before, size, member->start - size))
        return false;
    for (const uint8_t *at = before; (at = memmem(at, size - (size_t)(at - before), "PK\3\4", 4)); at++) {
        struct reader reader = reader_at((struct bytes){before, size},
                                         (size_t)(at - before) + ZIP_HEADER_SIZE - 2 * sizeof(uint16_t));
        const uint16_t name_size = reader_u16(&reader), padding = reader_u16(&reader);
        const struct bytes name = reader_take(&reader, name_size);

        if (name.size && reader_left(&reader) == padding)
            return snprintf(member->name, sizeof(member->name), "%.*s", (int)name.size, name.data) > 0;
    }
    return false;
}

/* Only a member that starts on a page can be mapped. */
bool archive_member_find(int fd, const struct mapping_record *record, struct archive_member *member)
{
    const uint64_t page = (uint64_t)getpagesize();

    for (uint64_t start = record->file_offset; start >= page && record->file_offset - start <= MAX_DISTANCE;
         start -= page) {
        member->start = start;
        member->size = embedded_elf_size(fd, start, record);
        if (member->size)
            return read_zip_name(fd, member) ||
                   snprintf(member->name, sizeof(member->name), "0x%" PRIx64, start) > 0;
    }
    return false;
}
