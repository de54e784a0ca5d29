/* Reports that each go to a new file, of which only the latest may be kept. */
#pragma once

#include <sys/stat.h>

#include "formats/format.h"

struct written_file {
    char *path;
    struct stat status;
};

/* Set the first two members, and leave the rest zero. */
struct file_series {
    const char *pattern; /* for strftime() */
    uint64_t keep;       /* 0 for all */
    struct text path;    /* of the latest */
    struct rotation rotation;
    VECTOR(struct written_file) written; /* the oldest first; none if all are kept */
};

void file_series_deinit(struct file_series *series);

/* Fails if a file could not be written now. */
struct error *file_series_check(const struct file_series *series);

/* Never replaces a file. Once the new one is whole, removes the oldest, if that is still as it was written.
 */
struct error *file_series_write(struct file_series *series, const struct format *format,
                                const struct report *report);
