/* Finds separate debug files, by build id or by .gnu_debuglink. */
#pragma once

#include "elf/object.h"

/* Where a store keeps the entries that are still being written. */
#define STORE_STAGING_DIRECTORY ".incoming"

enum file_role {
    FILE_DEBUG_INFO,
    FILE_EXECUTABLE,
};

/*
 * Returns the file with that build id in `directory`, or NULL. The path schemes are gdb's .build-id tree,
 * debuginfod's URLs, and its client's cache. `root` is as for object_try_open().
 */
struct object *debug_file_by_build_id(int root, const char *directory, const struct build_id *id,
                                      enum file_role role);

#define SYSTEM_DEBUG_DIRECTORY "/usr/lib/debug"

/*
 * Returns the file whose name and checksum are in the .gnu_debuglink of `program`, which lies at `path`; or
 * NULL. `root` is as for object_try_open().
 */
struct object *debug_file_by_debuglink(int root, const struct object *program, const char *path);
