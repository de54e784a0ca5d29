#include "report/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "report/interruptible.h"

struct output {
    const char *name; /* for messages */
    int fd;           /* the stream's */
    FILE *stream;
    char *destination; /* NULL if the stream is written in place */
    int folder;
    char draft[32];      /* the name in `folder` from which it is renamed */
    bool draft_has_name; /* a file without one leaves nothing behind even if we are killed */
};

bool output_path_is_stdout(const char *path)
{
    return !path || !strcmp(path, "-");
}

/* We usually run as root, so another user's link could aim us at any file. */
static bool is_trusted(uid_t owner)
{
    const char *sudo_user = getenv("SUDO_UID");

    return owner == 0 || owner == geteuid() || (sudo_user && owner == strtoul(sudo_user, NULL, 10));
}

static int open_draft(struct output *output, const struct stat *replaced)
{
    AUTO_FREE char *copy = strdup(output->destination);

    output->folder = copy ? open(dirname(copy), O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (output->folder < 0)
        return -1;
    snprintf(output->draft, sizeof(output->draft), ".draft-%x-%x", getpid(), (uint32_t)clock_now());

    int fd = openat(output->folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (fd < 0 && errno == EOPNOTSUPP) {
        fd = openat(output->folder, output->draft, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
        output->draft_has_name = fd >= 0;
    }
    if (fd >= 0 && replaced && is_trusted(replaced->st_uid)) {
        fchmod(fd, replaced->st_mode & ACCESSPERMS);
        (void)!fchown(fd, replaced->st_uid, replaced->st_gid);
    }
    return fd;
}

/* Behind one of these may be a log that the shell has opened, which is not ours to replace. */
static bool names_a_descriptor(const char *path)
{
    return !strncmp(path, "/dev/std", 8) || !strncmp(path, "/dev/fd/", 8) || !strncmp(path, "/proc/", 6);
}

static struct error *open_file(struct output *output, const char *path)
{
    struct stat status;
    int fd;

    if (!lstat(path, &status) && S_ISLNK(status.st_mode) && !is_trusted(status.st_uid))
        return error_new("%s is a link that belongs to another user; remove it, or choose another -o", path);

    const bool exists = !stat(path, &status);
    if (!exists && (errno != ENOENT || !*path_base_name(path))) {
        fd = -1;
    } else if (exists && (!S_ISREG(status.st_mode) || names_a_descriptor(path))) {
        fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
    } else {
        output->destination = exists ? realpath(path, NULL) : strdup(path);
        fd = output->destination && (!exists || !faccessat(AT_FDCWD, path, W_OK, AT_EACCESS))
                 ? open_draft(output, exists ? &status : NULL)
                 : -1;
    }
    if (fd < 0)
        return error_advise(error_errno(errno, "cannot write %s", path), "choose another -o");
    output->fd = fd;
    return NULL;
}

struct error *output_open(const char *path, int interrupt, struct output **result)
{
    AUTO(output) struct output *output = malloc(sizeof(*output));

    TRY_ALLOC(output);
    *output = (struct output){.name = "the report", .fd = STDOUT_FILENO, .folder = -1};
    if (!output_path_is_stdout(path)) {
        output->name = path;
        TRY(open_file(output, path));
    }
    output->stream = interruptible_open(output->fd, interrupt);
    if (!output->stream) {
        close(output->fd);
        return error_no_memory();
    }
    *result = TAKE(output);
    return NULL;
}

void output_free(struct output *output)
{
    if (!output)
        return;
    if (output->stream)
        fclose(output->stream);
    if (output->draft_has_name)
        unlinkat(output->folder, output->draft, 0);
    close_if_open(&output->folder);
    free(output->destination);
    free(output);
}

FILE *output_stream(const struct output *output)
{
    return output->stream;
}

int output_fd(const struct output *output)
{
    return output->fd;
}

struct error *output_flush(struct output *output)
{
    /* A failure sticks, so one more write brings back its errno. */
    if (ferror(output->stream))
        fputc('\n', output->stream);
    if (fflush(output->stream) || ferror(output->stream))
        return error_errno(errno, "cannot write %s", output->name);
    return NULL;
}

static bool publish(struct output *output)
{
    char link[64];

    snprintf(link, sizeof(link), "/proc/self/fd/%d", output->fd);
    if (!output->draft_has_name && linkat(AT_FDCWD, link, output->folder, output->draft, AT_SYMLINK_FOLLOW))
        return false;
    output->draft_has_name =
        renameat(output->folder, output->draft, output->folder, path_base_name(output->destination));
    return !output->draft_has_name;
}

struct error *output_commit(struct output *output)
{
    TRY(output_flush(output));
    if ((output->destination && !publish(output)) || fclose(TAKE(output->stream)))
        return error_errno(errno, "cannot write %s", output->name);
    return NULL;
}
