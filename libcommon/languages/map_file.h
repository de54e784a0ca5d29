/*
 * Follows the file /tmp/perf-PID.map of one process: in its own /tmp, under its own pid, as it grows or is
 * written anew. Anyone can put a file there, so it counts only if it is a plain one with no other name, of
 * the process's user or root, written since the process started.
 */
#pragma once

#include <sys/stat.h>

#include "languages/perf_map.h"

struct map_file {
    struct perf_map map;
    int folder; /* held, since a container's goes with it; -1 if the process could not be reached */
    char name[32];
    uid_t owner;
    time_t started;

    struct stat status; /* at the last reading */
    uint64_t position;
    uint64_t tail_hash; /* of the bytes before `position`, to tell a file that was written anew */
    bool is_out_of_room;
    bool is_given_up; /* for its size */
    bool is_in_long_line;
};

/* `proc` is a descriptor for /proc. */
void map_file_init(struct map_file *file, int proc, uint32_t pid);
void map_file_deinit(struct map_file *file);

/* Reads what is new. Sets `names_changed` if any address may have lost its name to another. */
struct error *map_file_refresh(struct map_file *file, bool *names_changed);
