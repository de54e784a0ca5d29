/* Finds separate debug files, by build id, by .gnu_debuglink, or by a path in DWARF. */
#pragma once

#include "elf/module.h"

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

/*
 * Returns the file at a path that `referrer`, one of the module's, gives; or NULL. The caller checks its id.
 * A relative path starts from the directory in which the referring file really lies. A file from another root
 * can name any path, and of ours gets only the installed debug files.
 */
struct object *debug_file_by_path(int root, const struct module *module, const struct object *referrer,
                                  const char *path);
