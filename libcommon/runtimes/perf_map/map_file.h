/*
 * Follows the file /tmp/perf-PID.map of one process: in its own /tmp, under its own pid, as it grows or is
 * rewritten. Anyone can put a file there, so it counts only if it is a regular file with one link, owned by
 * the process's user or root, written since the process started.
 */
#pragma once

#include <sys/stat.h>

#include "base/text.h"
#include "runtimes/perf_map/perf_map.h"

/* The file's contents between two rewrites. */
struct map_version {
    struct perf_map map;
    uint32_t number; /* 0 for the time before there was a file */
    struct time_span begun;
};

enum map_refusal {
    MAP_NOT_REFUSED, /* or older than the process, and so no map of its own */
    MAP_NOT_PLAIN,
    MAP_OF_OTHER_USER,
    MAP_TOO_LARGE,
    MAP_OUT_OF_MEMORY,
};

struct map_file {
    struct map_version current;
    struct map_version previous; /* for events that are read late */
    uint64_t checked_at;         /* what is not in `current` was written after this */

    int directory; /* held, as a container's /tmp vanishes; -1 if the process could not be reached */
    int fd;        /* held, since the process may write on after the file is removed */
    char name[32];
    uid_t owner;
    time_t started;

    struct stat status; /* at the last reading */
    uint64_t position;
    uint64_t tail_hash;       /* of the bytes before `position`, to detect a rewrite */
    bool mtime_is_reliable;   /* another write would change the coarse timestamps */
    enum map_refusal refusal; /* the latest; after one for its size, nothing more is read */
    bool is_in_long_line;
};

/* `proc` is a descriptor for /proc. */
void map_file_init(struct map_file *file, int proc, uint32_t pid);
void map_file_deinit(struct map_file *file);

/* Reads what is new. */
struct error *map_file_refresh(struct map_file *file);

/* Keeps the names, and reads no more. */
void map_file_close(struct map_file *file);

/* Returns the version that held all through `when`, or NULL if that is not known. */
const struct map_version *map_file_version_at(const struct map_file *file, struct time_span when);

/* Appends a clause that says why the file is not used. */
void map_file_describe_refusal(const struct map_file *file, struct text *text);
