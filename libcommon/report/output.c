#include "report/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"

struct output {
    const char *name; /* for messages */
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

static struct error *open_file(struct output *output, const char *path)
{
    struct stat status;
    int fd;

    if (!lstat(path, &status) && S_ISLNK(status.st_mode) && !is_trusted(status.st_uid))
        return error_new("%s is a link that belongs to another user; remove it, or choose another -o", path);

    const bool exists = !stat(path, &status);
    if (!exists && (errno != ENOENT || !*path_base_name(path))) {
        fd = -1;
    } else if (exists && !S_ISREG(status.st_mode)) {
        fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    } else {
        output->destination = exists ? realpath(path, NULL) : strdup(path);
        fd = output->destination && (!exists || !faccessat(AT_FDCWD, path, W_OK, AT_EACCESS))
                 ? open_draft(output, exists ? &status : NULL)
                 : -1;
    }
    if (fd < 0)
        return error_advise(error_errno(errno, "cannot write %s", path), "choose another -o");
    output->stream = fdopen(fd, "w");
    if (!output->stream)
        close(fd);
    TRY_ALLOC(output->stream);
    return NULL;
}

struct error *output_open(const char *path, struct output **result)
{
    AUTO(output) struct output *output = malloc(sizeof(*output));

    TRY_ALLOC(output);
    if (output_path_is_stdout(path)) {
        *output = (struct output){.name = "the report", .stream = stdout, .folder = -1};
    } else {
        *output = (struct output){.name = path, .folder = -1};
        TRY(open_file(output, path));
    }
    *result = TAKE(output);
    return NULL;
}

void output_free(struct output *output)
{
    if (!output)
        return;
    if (output->stream && output->stream != stdout)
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

struct error *output_flush(struct output *output)
{
    /* After an earlier failure errno is still that write's: stdio has been asked for nothing but writes
     * since. */
    if (fflush(output->stream) || ferror(output->stream))
        return error_errno(errno, "cannot write %s", output->name);
    return NULL;
}

static bool publish(struct output *output)
{
    char link[64];

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fileno(output->stream));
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
