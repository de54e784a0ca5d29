#include "formats/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/destination.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/vector.h"

enum {
    READER_POLL_MS = 20,
    MAX_BACKLOG = 16 << 20,
};

/* A stream whose reader can neither hold up a run nor, by stalling, keep it from ending. */
struct interruptible {
    int fd;
    int interrupt;  /* while this is readable, a write that makes no progress for a second fails with EINTR */
    bool may_defer; /* what the reader is not ready for goes to the backlog, if there is memory */
    bool can_block;
    int failure; /* an errno; after one, all writes fail in the same way */
    VECTOR(char) backlog;
    size_t sent; /* of the backlog */
};

static bool has_room(const struct interruptible *sink, bool may_wait)
{
    struct pollfd fds[] = {{.fd = sink->fd, .events = POLLOUT}, {.fd = sink->interrupt, .events = POLLIN}};

    poll(fds, ARRAY_SIZE(fds), may_wait ? -1 : 0);
    return fds[0].revents || (may_wait && poll(fds, 1, 1000) != 0);
}

/* Returns how many bytes were written. */
static size_t write_some(struct interruptible *sink, const char *bytes, size_t size, bool may_wait)
{
    size_t done = 0;

    while (done < size && !sink->failure) {
        if (sink->can_block && !has_room(sink, may_wait)) {
            sink->failure = may_wait ? EINTR : 0;
            break;
        }

        /* A pipe that has room has room for this much. */
        const ssize_t written =
            write(sink->fd, bytes + done, MIN(size - done, sink->can_block ? PIPE_BUF : size));
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR && errno != EAGAIN)
            sink->failure = errno;
    }
    return done;
}

static void write_backlog(struct interruptible *sink, bool may_wait)
{
    if (!sink->backlog.count)
        return;
    sink->sent +=
        write_some(sink, sink->backlog.items + sink->sent, sink->backlog.count - sink->sent, may_wait);
    if (sink->sent > sink->backlog.count / 2) {
        VECTOR_REMOVE_FIRST(&sink->backlog, sink->sent);
        sink->sent = 0;
    }
}

/* Writes the backlog: all of it or, with `may_defer`, what the reader is ready for. */
static void interruptible_drain(struct interruptible *sink)
{
    write_backlog(sink, !sink->may_defer);
}

static bool defer(struct interruptible *sink, const char *bytes, size_t size)
{
    const size_t before = sink->backlog.count;
    AUTO(error) struct error *no_room = memory_check_growth(before, before + size);

    if (no_room || !VECTOR_RESERVE(&sink->backlog, before + size))
        return false;
    memcpy(sink->backlog.items + before, bytes, size);
    sink->backlog.count += size;
    return true;
}

static ssize_t sink_write(void *cookie, const char *bytes, size_t size)
{
    struct interruptible *sink = cookie;

    interruptible_drain(sink);

    const size_t done = sink->backlog.count ? 0 : write_some(sink, bytes, size, !sink->may_defer);
    if (done < size && !sink->failure && !defer(sink, bytes + done, size - done)) {
        write_backlog(sink, true);
        write_some(sink, bytes + done, size - done, true);
    }
    errno = sink->failure;
    return sink->failure ? 0 : (ssize_t)size;
}

static int sink_close(void *cookie)
{
    struct interruptible *sink = cookie;

    write_backlog(sink, true);
    free(sink->backlog.items);
    return close(sink->fd);
}

/* Returns a stream that writes to the sink's `fd` and closes it, or NULL. The sink must not move. */
static FILE *interruptible_open(struct interruptible *sink)
{
    struct stat status;

    // NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions): it takes a failed open for a success
    sink->can_block = fstat(sink->fd, &status) || !S_ISREG(status.st_mode);
    return fopencookie(sink, "w", (cookie_io_functions_t){.write = sink_write, .close = sink_close});
}

struct output {
    const char *name;          /* for messages */
    struct interruptible sink; /* the stream's */
    FILE *stream;
    size_t max_backlog;
    struct destination destination;
    bool has_temp;      /* else the stream is written in place */
    char temp[32];      /* its name in the destination's directory */
    bool temp_has_name; /* false for O_TMPFILE, which leaves nothing behind if we are killed */
};

bool output_path_is_stdout(const char *path)
{
    return !path || !strcmp(path, "-");
}

static int open_temp(struct output *output)
{
    const struct destination *destination = &output->destination;
    const struct stat *replaced = destination->file < 0 ? NULL : &destination->status;
    struct stat temp;

    if (replaced && faccessat(destination->directory, destination->name, W_OK, AT_EACCESS))
        return -1;
    snprintf(output->temp, sizeof(output->temp), ".draft-%x-%x", getpid(), (uint32_t)clock_now());

    const bool can_link = has_descriptor_paths();
    int fd = can_link ? openat(destination->directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666) : -1;
    if (!can_link || (fd < 0 && errno == EOPNOTSUPP)) {
        fd = openat(destination->directory, output->temp, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
        output->temp_has_name = fd >= 0;
    }
    if (fd >= 0 && replaced && destination_trusts(replaced->st_uid)) {
        fchmod(fd, replaced->st_mode & ACCESSPERMS);
        (void)!fchown(fd, replaced->st_uid, replaced->st_gid);
    } else if (fd >= 0 && replaced && !fstat(fd, &temp)) {
        fchmod(fd, temp.st_mode & replaced->st_mode & ACCESSPERMS);
    }
    return fd;
}

/* A socket cannot be opened, and under systemd /dev/stdout is one. */
static int copy_own_socket(const struct stat *wanted)
{
    struct stat own;

    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (!fstat(fd, &own) && own.st_dev == wanted->st_dev && own.st_ino == wanted->st_ino)
            return fcntl(fd, F_DUPFD_CLOEXEC, 0);
    errno = ENXIO;
    return -1;
}

/* Reopens the file by its descriptor, since the name may be another file's by now. */
static int open_in_place(const struct destination *destination, int interrupt)
{
    /* A blocking open would wait for a FIFO's reader with the signals blocked. */
    const bool is_fifo = S_ISFIFO(destination->status.st_mode);
    const struct descriptor_path link = descriptor_path(destination->file);

    if (S_ISSOCK(destination->status.st_mode))
        return copy_own_socket(&destination->status);
    do {
        const int fd =
            open(link.text, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | (is_fifo ? O_NONBLOCK : 0));

        if (fd >= 0 || !is_fifo || errno != ENXIO)
            return fd;
    } while (poll(&(struct pollfd){.fd = interrupt, .events = POLLIN}, 1, READER_POLL_MS) <= 0);
    errno = EINTR;
    return -1;
}

static struct error *open_file(struct output *output, const char *path, int interrupt, bool must_replace)
{
    const struct destination *destination = &output->destination;

    TRY(destination_find(&output->destination, path));
    /* Behind a descriptor may be a log that the shell has opened, which is not ours to replace. */
    output->has_temp =
        destination->file < 0 || (S_ISREG(destination->status.st_mode) && !destination->is_descriptor);
    if (!output->has_temp && must_replace)
        return error_new("cannot replace %s, which is no regular file", path);
    if (!output->has_temp && !has_descriptor_paths())
        return error_new("cannot write %s, which is no regular file, without /proc", path);
    output->sink.fd = output->has_temp ? open_temp(output) : open_in_place(destination, interrupt);
    return output->sink.fd < 0 ? error_errno(errno, "cannot write %s", path) : NULL;
}

static struct error *open_output(const char *path, int interrupt, bool must_replace, struct output **result)
{
    AUTO(output) struct output *output = malloc(sizeof(*output));

    TRY_ALLOC(output);
    *output = (struct output){.name = "the report",
                              .sink = {.fd = STDOUT_FILENO, .interrupt = interrupt},
                              .destination = {.directory = -1, .file = -1}};
    if (!output_path_is_stdout(path)) {
        output->name = path;

        struct error *error = open_file(output, path, interrupt, must_replace);
        if (error)
            return must_replace ? error : error_advise(error, "choose another -o");
    }
    output->stream = interruptible_open(&output->sink);
    if (!output->stream) {
        close(output->sink.fd);
        return error_no_memory();
    }
    *result = TAKE(output);
    return NULL;
}

struct error *output_open(const char *path, int interrupt, struct output **result)
{
    return open_output(path, interrupt, false, result);
}

struct error *output_open_regular(const char *path, struct output **result)
{
    return open_output(path, -1, true, result);
}

void output_free(struct output *output)
{
    if (!output)
        return;
    if (output->stream)
        fclose(output->stream);
    if (output->temp_has_name)
        unlinkat(output->destination.directory, output->temp, 0);
    destination_deinit(&output->destination);
    free(output);
}

FILE *output_stream(const struct output *output)
{
    return output->stream;
}

int output_fd(const struct output *output)
{
    return output->sink.fd;
}

struct terminal_size output_terminal_size(const struct output *output)
{
    struct winsize size;

    if (ioctl(output->sink.fd, TIOCGWINSZ, &size))
        return (struct terminal_size){0};
    return (struct terminal_size){size.ws_row ?: 24, size.ws_col ?: 80}; /* a serial line has no size */
}

void output_set_deferring(struct output *output, bool may_defer)
{
    output->sink.may_defer = may_defer;
    output->max_backlog = MIN(MAX_BACKLOG, memory_limit().size / 16);
}

bool output_has_backlog(const struct output *output)
{
    return output->sink.backlog.count;
}

bool output_is_backed_up(const struct output *output)
{
    return output->sink.may_defer && output->sink.backlog.count - output->sink.sent > output->max_backlog;
}

struct error *output_flush(struct output *output)
{
    fflush(output->stream);
    interruptible_drain(&output->sink);
    return output->sink.failure ? error_errno(output->sink.failure, "cannot write %s", output->name) : NULL;
}

static struct error *rename_into_place(struct output *output, bool may_replace)
{
    const int directory = output->destination.directory;
    const struct descriptor_path link = descriptor_path(output->sink.fd);

    if (!output->temp_has_name && linkat(AT_FDCWD, link.text, directory, output->temp, AT_SYMLINK_FOLLOW))
        return error_errno(errno, "cannot write %s", output->name);

    if (!may_replace) {
        output->temp_has_name =
            renameat2(directory, output->temp, directory, output->destination.name, RENAME_NOREPLACE);
        /* NFS lacks that flag. A link does as well, and output_free() removes the other name. */
        if (output->temp_has_name &&
            (errno != EINVAL || linkat(directory, output->temp, directory, output->destination.name, 0)))
            return error_errno(errno, "cannot write %s", output->name);
        return NULL;
    }

    /* The report is whole by now, so it stays even if the file cannot be replaced, as a mount point
     * cannot. */
    output->temp_has_name = false;
    if (renameat(directory, output->temp, directory, output->destination.name))
        return error_advise(error_errno(errno, "cannot replace %s", output->name),
                            "the report is beside it, in %s", output->temp);
    return NULL;
}

static struct error *commit(struct output *output, bool may_replace)
{
    TRY(output_flush(output));
    if (output->has_temp)
        TRY(rename_into_place(output, may_replace));
    return fclose(TAKE(output->stream)) ? error_errno(errno, "cannot write %s", output->name) : NULL;
}

struct error *output_commit(struct output *output)
{
    return commit(output, true);
}

struct error *output_commit_new(struct output *output)
{
    return commit(output, false);
}

struct error *rotation_name(const char *pattern, uint64_t time, struct text *path)
{
    return rotation_next(&(struct rotation){0}, pattern, time, path);
}

struct error *rotation_next(struct rotation *rotation, const char *pattern, uint64_t time, struct text *path)
{
    char name[PATH_MAX];
    struct stat status;
    struct tm local;

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    if (!localtime_r(&(time_t){(time_t)(time / SECOND)}, &local) ||
        !strftime(name, sizeof(name), pattern, &local))
        return error_new("%s gives no usable file name; shorten it", pattern);
#pragma GCC diagnostic pop

    const char *dot = path_ends_with(name, ".pb.gz") ? name + strlen(name) - strlen(".pb.gz")
                                                     : strrchr(path_base_name(name), '.');
    if (strcmp(name, rotation->name) != 0)
        rotation->copy = 0;
    memcpy(rotation->name, name, strlen(name) + 1);
    do {
        text_clear(path);
        text_append_bytes(path, name, dot ? (size_t)(dot - name) : strlen(name));
        if (++rotation->copy > 1)
            text_printf(path, "-%u", rotation->copy);
        text_append(path, dot ?: "");
    } while (!lstat(text_string(path), &status));
    TRY_ALLOC(!path->failed);
    return NULL;
}
