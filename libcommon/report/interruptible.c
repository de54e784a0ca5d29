#include "report/interruptible.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/macros.h"

struct sink {
    int fd;
    int interrupt;
    bool can_block;
    int failure; /* an errno */
};

static bool await_room(const struct sink *sink)
{
    struct pollfd fds[] = {{.fd = sink->fd, .events = POLLOUT}, {.fd = sink->interrupt, .events = POLLIN}};

    poll(fds, ARRAY_SIZE(fds), -1);
    return fds[0].revents || poll(fds, 1, 1000) != 0;
}

static ssize_t sink_write(void *cookie, const char *bytes, size_t size)
{
    struct sink *sink = cookie;

    for (size_t done = 0; done < size && !sink->failure;) {
        if (sink->can_block && !await_room(sink)) {
            sink->failure = EINTR;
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
    errno = sink->failure;
    return sink->failure ? 0 : (ssize_t)size;
}

static int sink_close(void *cookie)
{
    AUTO_FREE struct sink *sink = cookie;

    return close(sink->fd);
}

FILE *interruptible_open(int fd, int interrupt)
{
    struct sink *sink = malloc(sizeof(*sink));
    struct stat status;

    if (!sink)
        return NULL;
    *sink = (struct sink){
        .fd = fd, .interrupt = interrupt, .can_block = fstat(fd, &status) || !S_ISREG(status.st_mode)};

    FILE *stream = fopencookie(sink, "w", (cookie_io_functions_t){.write = sink_write, .close = sink_close});
    if (!stream)
        free(sink);
    return stream;
}
