/* Opening and reading files whose names or contents someone else controls. */
#pragma once

#include <dirent.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"

static inline void stream_release(FILE **stream)
{
    if (*stream)
        fclose(*stream);
}

static inline void directory_release(DIR **directory)
{
    if (*directory)
        closedir(*directory);
}

/*
 * Opens `path`, relative to the directory `at`, for reading. Anything but a regular file is refused before it
 * is really opened, so a FIFO cannot block us and a device does not see us. So are the files of /proc and
 * /sys. Returns -1 and sets errno on failure: EISDIR for a directory, EINVAL for another kind of file.
 */
int file_open_regular(int at, const char *path);

/* The same, as if the directory `root` were the root: neither a link nor ".." leads out of it. -1 is ours. */
int file_open_regular_in_root(int root, const char *path);

/* The same for a directory, which is opened with O_PATH. */
int file_open_directory_in_root(int root, const char *path);

/* For AUTO(stream) and AUTO(directory); `path` is relative to `at`. NULL and errno on failure. */
FILE *file_open_stream(int at, const char *path);
DIR *file_open_directory(int at, const char *path);

/* Returns a new file that has no name, on disk if possible; or -1. */
int file_open_scratch(void);

/* Reads exactly `size` bytes at `offset`. */
MUST_USE bool file_read_at(int fd, void *buffer, size_t size, uint64_t offset);

/* For a file of /proc or /sys: returns the number after the first `skipped` ones, or `otherwise`. */
uint64_t file_read_number(const char *path, int skipped, uint64_t otherwise);

/* Returns what follows the last slash. */
const char *path_base_name(const char *path);

bool path_ends_with(const char *path, const char *ending);

/* Returns how many nanoseconds `stamp` is older than `time`, which is as from clock_now(). */
static inline __int128_t timestamp_age(struct timespec stamp, uint64_t time)
{
    return clock_to_unix(time) - ((__int128_t)stamp.tv_sec * SECOND + stamp.tv_nsec);
}

/* Such a timestamp is from a file server's clock, or from before ours was set. */
static inline bool timestamp_is_future(struct timespec stamp)
{
    return timestamp_age(stamp, clock_now()) < 0;
}

/*
 * Whether the change was surely made before `time`, so that any later one would have left another timestamp.
 * Timestamps advance once a tick, which is 10 ms at most, and some file systems keep only even seconds.
 */
static inline bool timestamp_is_settled(struct timespec stamp, uint64_t time)
{
    return timestamp_age(stamp, time) > (stamp.tv_nsec ? 20 * MILLISECOND : 2 * SECOND) ||
           timestamp_is_future(stamp);
}

static inline bool timestamps_equal(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

struct descriptor_path {
    char text[32];
};

/* Returns a name for one of our open files, which may have no other: it may be deleted, or in a container. */
static inline struct descriptor_path descriptor_path(int fd)
{
    struct descriptor_path path;

    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
    return path;
}

/* descriptor_path() needs /proc. The tracing tools require that, but the others also run in a bare chroot. */
static inline bool has_descriptor_paths(void)
{
    return !access("/proc/self/fd", F_OK);
}

/*
 * Mounts a file system of `type` nowhere, and returns a descriptor for its root, or -1 and errno.
 * No other process sees the mount, and it ends with the descriptor however we end.
 */
int mount_detached(const char *type);
