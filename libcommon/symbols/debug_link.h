/* .gnu_debuglink: a stripped file's note of its debug file's name and checksum. */
#pragma once

#include "elf/object.h"

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

/* Returns the debug file of `program`, which lies at `path`; or NULL. `root` is as for object_try_open(). */
struct object *debug_link_follow(int root, const struct object *program, const char *path);
