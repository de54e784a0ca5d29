/* Opening and reading files whose names or contents someone else controls. */
#pragma once

#include <dirent.h>
#include <stdio.h>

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
 * Opens `path`, relative to the folder `at`, for reading. Anything but a regular file is refused before it is
 * really opened, so a FIFO cannot block us and a device does not see us. So are the files of /proc and /sys.
 * Returns -1 and sets errno on failure: EISDIR for a folder, EINVAL for another kind of file.
 */
int file_open_regular(int at, const char *path);

/* The same, as if the folder `root` were the root: neither a link nor ".." leads out of it. -1 is ours. */
int file_open_regular_in_root(int root, const char *path);

/* The same for a folder, which is opened only as a place. */
int file_open_folder_in_root(int root, const char *path);

/* Open a stream or a folder relative to `at`, for AUTO(stream) and AUTO(directory).
 * NULL and errno on failure. */
FILE *file_open_stream(int at, const char *path);
DIR *file_open_directory(int at, const char *path);

/* Returns a new file that has no name, on disk if possible; or -1. */
int file_open_scratch(void);

/* Reads exactly `size` bytes at `offset`. */
MUST_USE bool file_read_at(int fd, void *buffer, size_t size, uint64_t offset);

/* For a file of /proc or /sys: returns the number that follows so many others, or `otherwise`. */
uint64_t file_read_number(const char *path, int skipped, uint64_t otherwise);

/* Returns what follows the last slash. */
const char *path_base_name(const char *path);

bool path_ends_with(const char *path, const char *ending);
