/*
 * Resolves the path of an output file or directory, safely against symlink attacks.
 *
 * We usually run as root, often in a directory that others can write to, where a link of theirs could point
 * us at any file. So the path is walked one name at a time, each name is opened once, and a link is followed
 * only if it and its directory belong to root, to us, or to the user who ran sudo. After a magic link such as
 * /proc/PID/root no link is followed, since the root of a container is not trusted.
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
