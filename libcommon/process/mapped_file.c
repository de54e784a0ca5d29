#include "process/mapped_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/file.h"

bool mapped_file_exists(const char *path)
{
    return path[0] == '/' && path[1] != '/' && strcmp(path, "/dev/zero (deleted)") != 0 &&
           strcmp(path, "/anon_hugepage (deleted)") != 0;
}

size_t mapped_file_path_length(const char *path)
{
    static const char suffix[] = " (deleted)";
    const size_t length = strlen(path), suffix_length = strlen(suffix);

    return length > suffix_length && !strcmp(path + length - suffix_length, suffix) ? length - suffix_length
                                                                                    : length;
}

/* /proc/PID/maps writes a newline as \012, and those four characters as they are. */
static bool is_listed_as(const char *name, const char *listed)
{
    static const char newline[] = "\\012";

    for (; *name; name++)
        if (*name == '\n' && !strncmp(listed, newline, strlen(newline)))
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

static __int128_t nanoseconds(struct timespec time)
{
    return (__int128_t)time.tv_sec * SECOND + time.tv_nsec;
}

/* Both stamps must say so: a deletion moves only the one, and anyone can set the other. */
static bool written_after(const struct stat *status, uint64_t time)
{
    struct timespec wall;

    clock_gettime(CLOCK_REALTIME, &wall);
    const __int128_t now = nanoseconds(wall), then = now - (clock_now() - time);
    const __int128_t written = MIN(nanoseconds(status->st_mtim), nanoseconds(status->st_ctim));
    return written > then && written <= now;
}

static int open_in_root(int proc, const struct mapping_record *record)
{
    AUTO_CLOSE int root = procfs_open_root(proc, record->tid);

    return root < 0 ? -1 : file_open_regular_in_root(root, record->path);
}

static int open_candidate(int proc, const struct mapping_record *record, enum file_route route)
{
    char link[80];

    if (route == FILE_IN_OUR_ROOT)
        return file_open_regular(AT_FDCWD, record->path);
    if (route == FILE_IN_ITS_ROOT)
        return open_in_root(proc, record);
    if (route == FILE_BY_MAPPING)
        snprintf(link, sizeof(link), "%u/map_files/%" PRIx64 "-%" PRIx64, record->tid, record->start,
                 record->end);
    else
        snprintf(link, sizeof(link), "%u/exe", record->tid);

    /* The name is read second, so that a file that was mapped there meanwhile is noticed. */
    AUTO_CLOSE int fd = file_open_regular(proc, link);
    return fd >= 0 && link_has_name(proc, link, record->path) ? take_fd(&fd) : -1;
}

/* On overlayfs and btrfs stat() gives another device than the mapping has,
 * and on overlayfs maybe another inode. */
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

    if (fd < 0 || fstat(fd, &status) || written_after(&status, record->time))
        return -1;
    return record->build_id.size || is_same_inode(fd, &status, record, route) ? take_fd(&fd) : -1;
}
