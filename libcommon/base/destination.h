/*
 * Follows the path of an output file or directory without being led astray.
 *
 * We usually run as root, often in a directory that others can write to, and a link of theirs could aim us at
 * any file. So the path is walked one name at a time, each name is opened once, and a link is followed only
 * if it and its directory are root's, ours, or those of the user who ran sudo. Beyond /proc/PID/root and its
 * like none is: the root of a container is not ours.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/error.h"

struct destination {
    int directory; /* both are O_PATH */
    int file;      /* -1 if there is none yet */
    char name[NAME_MAX + 1];
    struct stat status; /* of the file */
    bool is_descriptor; /* as /dev/stdout is; then `name` in `directory` is only a link to it */
};

/* The last name need not exist. Call destination_deinit() whatever the result. */
struct error *destination_find(struct destination *destination, const char *path);
void destination_deinit(struct destination *destination);

/* Opens the directory at `path`, first making it and its parents if need be. */
struct error *destination_make_directory(const char *path, int *directory);

bool destination_trusts(uid_t owner);
