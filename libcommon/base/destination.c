#include "base/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>

#define MAX_LINKS 40 /* the kernel's limit */

bool destination_trusts(uid_t owner)
{
    const char *sudo_user = getenv("SUDO_UID");

    return owner == 0 || owner == geteuid() || (sudo_user && owner == strtoul(sudo_user, NULL, 10));
}

static bool has_trusted_owner(int directory, const char *name)
{
    struct stat status;

    return !fstatat(directory, name, &status, AT_EMPTY_PATH) && destination_trusts(status.st_uid);
}

static bool is_in_procfs(int fd)
{
    struct statfs file_system;

    return !fstatfs(fd, &file_system) && file_system.f_type == PROC_SUPER_MAGIC;
}

static bool open_name(struct destination *destination, int flags)
{
    close_if_open(&destination->file);
    destination->file = openat(destination->directory, destination->name, O_PATH | O_CLOEXEC | flags);
    return destination->file >= 0 && !fstat(destination->file, &destination->status);
}

static void enter(struct destination *destination, int directory)
{
    close_if_open(&destination->directory);
    destination->directory = directory;
}

/* Moves the first name of `rest` to the destination. A slash at the end stands for "/.". */
static bool take_name(struct destination *destination, char *rest)
{
    const char *name = rest + strspn(rest, "/");
    const size_t length = strcspn(name, "/");

    if (length > NAME_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    snprintf(destination->name, sizeof(destination->name), "%.*s", (int)length ?: 1, length ? name : ".");
    memmove(rest, name + length, strlen(name + length) + 1);
    return true;
}

/* Puts `path` before what is left to walk. */
static bool prepend_path(struct destination *destination, const char *path, char rest[PATH_MAX])
{
    char joined[PATH_MAX];

    if (!*path || snprintf(joined, sizeof(joined), "%s%s", path, rest) >= PATH_MAX) {
        errno = *path ? ENAMETOOLONG : ENOENT;
        return false;
    }
    memcpy(rest, joined, strlen(joined) + 1);
    if (path[0] == '/' || destination->directory < 0)
        enter(destination, open(path[0] == '/' ? "/" : ".", O_PATH | O_CLOEXEC));
    return destination->directory >= 0;
}

/* Its owner would get the output, or could block us. The kernel's fs.protected_fifos has this rule. */
static bool is_untrusted_fifo(const struct destination *destination)
{
    struct stat directory;

    return S_ISFIFO(destination->status.st_mode) && !destination_trusts(destination->status.st_uid) &&
           !fstat(destination->directory, &directory) && directory.st_mode & S_IWOTH &&
           directory.st_uid != destination->status.st_uid;
}

static struct error *refuse(const struct destination *destination, const char *path, const char *what)
{
    return error_new("cannot write %s: %s is %s", path, destination->name, what);
}

static struct error *path_error(const char *path, int code)
{
    return error_errno(code, "cannot write %s", path);
}

static struct error *follow(struct destination *destination, const char *path, bool in_foreign_root,
                            char rest[PATH_MAX])
{
    char target[PATH_MAX + 1] = "";

    if (in_foreign_root)
        return refuse(destination, path, "a link among another process's files");
    if (!destination_trusts(destination->status.st_uid))
        return refuse(destination, path, "a link that belongs to another user");
    /* The owner of the directory could have renamed a trusted link to this name. */
    if (!has_trusted_owner(destination->directory, ""))
        return refuse(destination, path, "a link in another user's directory");
    if (readlinkat(destination->file, "", target, PATH_MAX) < 0 || !prepend_path(destination, target, rest))
        return path_error(path, errno);
    return NULL;
}

static bool open_or_make(struct destination *destination, bool may_make)
{
    return open_name(destination, O_NOFOLLOW) ||
           (errno == ENOENT && may_make &&
            (!mkdirat(destination->directory, destination->name, 0777) || errno == EEXIST) &&
            open_name(destination, O_NOFOLLOW));
}

static struct error *walk(struct destination *destination, const char *path, bool makes_directories)
{
    char rest[PATH_MAX] = "";
    size_t own = strlen(path); /* how much of the rest is from the path itself, and not from a link */
    bool in_foreign_root = false;

    *destination = (struct destination){.directory = -1, .file = -1};
    if (!prepend_path(destination, path, rest))
        return path_error(path, errno);
    for (int links = 0; links <= MAX_LINKS;) {
        /* The target of a dangling link is never created: it may be on a disk that is not mounted. */
        const bool may_make = makes_directories && strlen(rest) <= own;

        if (!take_name(destination, rest))
            return path_error(path, errno);
        own = MIN(own, strlen(rest));
        if (!open_or_make(destination, may_make))
            return errno == ENOENT && !*rest ? NULL : path_error(path, errno);

        /* Magic links are made by the kernel, and their text need not be a path. */
        const bool is_magic = S_ISLNK(destination->status.st_mode) && is_in_procfs(destination->file);
        /* /proc/PID keeps its owner even when that process is undumpable, and its links seem to be root's. */
        if (is_magic && !*rest &&
            !(has_trusted_owner(destination->directory, "") &&
              has_trusted_owner(destination->directory, "..")))
            return refuse(destination, path, "a file that another user's process has open");
        if (is_magic && !open_name(destination, 0))
            return path_error(path, errno);
        in_foreign_root |= is_magic && !is_in_procfs(destination->file);

        if (S_ISLNK(destination->status.st_mode)) {
            TRY(follow(destination, path, in_foreign_root, rest));
            links++;
        } else if (*rest) {
            enter(destination, take_fd(&destination->file));
        } else {
            destination->is_descriptor = is_in_procfs(destination->directory);
            return is_untrusted_fifo(destination)
                       ? refuse(destination, path, "a FIFO that belongs to another user")
                       : NULL;
        }
    }
    return path_error(path, ELOOP);
}

struct error *destination_find(struct destination *destination, const char *path)
{
    return walk(destination, path, false);
}

struct error *destination_make_directory(const char *path, int *directory)
{
    SCOPED(destination) struct destination found = {.directory = -1, .file = -1};

    TRY(walk(&found, path, true));
    if (found.file < 0)
        return path_error(path, ENOENT);
    *directory = openat(found.file, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return *directory < 0 ? path_error(path, errno) : NULL;
}

void destination_deinit(struct destination *destination)
{
    close_if_open(&destination->directory);
    close_if_open(&destination->file);
}
