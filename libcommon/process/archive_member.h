/* An ELF file that is mapped from the middle of another file, such as an uncompressed zip. */
#pragma once

#include <limits.h>

#include "process/procfs.h"

struct archive_member {
    uint64_t start; /* in the archive */
    uint64_t size;
    char name[NAME_MAX + 1]; /* as a zip has it; in any other archive, `start` in hex */
};

/* Finds the member whose code `record` maps from the file `fd`. */
bool archive_member_find(int fd, const struct mapping_record *record, struct archive_member *member);
