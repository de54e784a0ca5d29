#include "formats/interruptible.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/memory.h"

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

void interruptible_drain(struct interruptible *sink)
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

FILE *interruptible_open(struct interruptible *sink)
{
    struct stat status;

    sink->can_block = fstat(sink->fd, &status) || !S_ISREG(status.st_mode);
    return fopencookie(sink, "w", (cookie_io_functions_t){.write = sink_write, .close = sink_close});
}
