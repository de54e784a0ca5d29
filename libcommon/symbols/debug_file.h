/* Folders in which a file's place follows from its build id. */
#pragma once

#include "elf/object.h"

/* Where a store keeps the entries that are still being written. */
#define STORE_DRAFTS ".incoming"

enum file_role {
    FILE_DEBUG_INFO,
    FILE_EXECUTABLE,
};

/*
 * Returns the file with that build id in `folder`, or NULL. The layouts are gdb's .build-id tree,
 * debuginfod's URLs, and its client's cache. `root` is as for object_try_open().
 */
struct object *debug_folder_find(int root, const char *folder, const struct build_id *id,
                                 enum file_role role);
