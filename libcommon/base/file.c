#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

/* Their files look regular, but opening one may stop a trace, and reading one may drain the kernel's log. */
static bool is_kernel_interface(int fd)
{
    static const uint32_t types[] = {PROC_SUPER_MAGIC, SYSFS_MAGIC,        DEBUGFS_MAGIC,       TRACEFS_MAGIC,
                                     SECURITYFS_MAGIC, CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, BPF_FS_MAGIC,
                                     EFIVARFS_MAGIC,   NSFS_MAGIC};
    struct statfs file_system = {0};

    fstatfs(fd, &file_system);
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if ((uint32_t)file_system.f_type == types[i])
            return true;
    return false;
}

static int open_in_root(int root, const char *path, int flags)
{
    const struct open_how how = {.flags = (uint32_t)(flags | O_CLOEXEC),
                                 .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    long fd;
    int tries = 8;

    /* EAGAIN: a rename or a mount somewhere raced with a ".." in the path. */
    do
        fd = syscall(SYS_openat2, root, path, &how, sizeof(how));
    while (fd < 0 && errno == EAGAIN && --tries);
    return (int)fd;
}

static int open_relative(int at, const char *path, int flags)
{
    return openat(at, path, flags | O_CLOEXEC);
}

static bool is_same_file(int fd, const struct stat *wanted)
{
    struct stat status;

    errno = ESTALE;
    return !fstat(fd, &status) && status.st_dev == wanted->st_dev && status.st_ino == wanted->st_ino;
}

/* Looks at the file through an O_PATH descriptor, which does not open it, and then opens that very file. */
static int open_if_regular(int (*open_at)(int, const char *, int), int at, const char *path)
{
    /* O_NONBLOCK: do not wait for the holder of a lease. */
    const int to_read = O_RDONLY | O_NONBLOCK | O_NOCTTY;
    AUTO_CLOSE int handle = open_at(at, path, O_PATH);
    struct stat status;

    if (handle < 0 || fstat(handle, &status))
        return -1;
    if (!S_ISREG(status.st_mode) || is_kernel_interface(handle)) {
        errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
        return -1;
    }

    AUTO_CLOSE int fd = open_relative(AT_FDCWD, descriptor_path(handle).text, to_read);
    if (fd >= 0 || has_descriptor_paths())
        return take_fd(&fd);
    fd = open_at(at, path, to_read);
    return fd >= 0 && is_same_file(fd, &status) ? take_fd(&fd) : -1;
}

int file_open_regular(int at, const char *path)
{
    return open_if_regular(open_relative, at, path);
}

int file_open_regular_in_root(int root, const char *path)
{
    return root < 0 ? file_open_regular(AT_FDCWD, path) : open_if_regular(open_in_root, root, path);
}

int file_open_directory_in_root(int root, const char *path)
{
    return open_in_root(root, path, O_PATH | O_DIRECTORY);
}

FILE *file_open_stream(int at, const char *path)
{
    const int fd = openat(at, path, O_RDONLY | O_CLOEXEC);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "r");

    if (fd >= 0 && !stream)
        close(fd);
    return stream;
}

DIR *file_open_directory(int at, const char *path)
{
    const int fd = openat(at, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);

    if (fd >= 0 && !directory)
        close(fd);
    return directory;
}

bool file_read_at(int fd, void *buffer, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        const ssize_t got = pread(fd, (char *)buffer + done, size - done, (off_t)(offset + done));

        if (got > 0)
            done += (size_t)got;
        else if (got == 0 || errno != EINTR)
            return false;
    }
    return true;
}

const char *path_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

bool path_ends_with(const char *path, const char *ending)
{
    return strlen(path) >= strlen(ending) && !strcmp(path + strlen(path) - strlen(ending), ending);
}

int file_open_scratch(void)
{
    const int fd = open(getenv("TMPDIR") ?: "/var/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

    return fd >= 0 ? fd : memfd_create("scratch", MFD_CLOEXEC);
}

uint64_t file_read_number(const char *path, int skipped, uint64_t otherwise)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char line[64] = "", *end = line;
    uint64_t number = otherwise;

    if (fd < 0 || read(fd, line, sizeof(line) - 1) <= 0)
        return otherwise;
    for (int i = 0; i <= skipped; i++)
        number = strtoull(end, &end, 10);
    return end == line ? otherwise : number;
}

int mount_detached(const char *type)
{
    AUTO_CLOSE int context = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);

    if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
        return -1;
    return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
}
