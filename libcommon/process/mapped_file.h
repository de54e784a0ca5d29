/* The ways to reach the file behind a mapping, each with its test of whether it is still that file. */
#pragma once

#include <sys/stat.h>

#include <limits.h>

#include "process/procfs.h"

/* Most reliable first. */
enum file_route {
    FILE_BY_MAPPING,    /* /proc/TID/map_files: works after deletion, but needs the exact range */
    FILE_BY_EXECUTABLE, /* /proc/TID/exe */
    FILE_IN_ITS_ROOT,
    FILE_IN_OUR_ROOT, /* all that is left once the process is gone */
    FILE_ROUTE_COUNT,
};

/* False for the names that the kernel gives to memory with no file, such as "[heap]" and "//anon". */
bool mapped_file_exists(const char *path);

/* Whether that file is only memory with a name: a memfd, or shared memory. */
bool mapped_file_is_memory(const char *path);

/* Whether it is what the kernel calls memory from shmget(), or from mmap() with MAP_SHARED and no file. */
bool mapped_file_is_shared_anonymous(const char *path);

/* Returns the length of `path` without the " (deleted)" that the kernel may have added. */
size_t mapped_file_path_length(const char *path);

/*
 * Returns a descriptor, or -1 and errno: ETXTBSY if the file has been written since, ESTALE if it is another.
 * If the record has a build id, comparing that is left to the caller.
 */
int mapped_file_open(int proc, const struct mapping_record *record, enum file_route route);

/* Looks at whatever is there, at a third of the cost of opening it. Not for FILE_IN_ITS_ROOT. */
bool mapped_file_stat(int proc, const struct mapping_record *record, enum file_route route,
                      struct stat *status);

/* Whether the process has the file `fd` mapped right now where the record starts. Sets errno if not. */
bool mapped_file_is_in_place(int proc, const struct mapping_record *record, int fd);

struct archive_member {
    uint64_t start; /* in the archive */
    uint64_t size;
    char name[NAME_MAX + 1]; /* as a zip has it; in any other archive, `start` in hex */
};

/* Finds the ELF file, inside an archive such as an uncompressed zip, whose code `record` maps from `fd`. */
bool archive_member_find(int fd, const struct mapping_record *record, struct archive_member *member);
