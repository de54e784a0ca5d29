/* What decides which files a process loads: its program, and a few of its environment variables. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* Paths are inside the process's root. All but `path` may be NULL. */
struct launch {
    const char *program;
    const char *path;
    const char *preload;
    const char *library_path;
    struct arena strings;
};

/* For a command that inherits our environment. A script's program is its interpreter. `argv` may be NULL. */
struct error *launch_of_command(struct launch *launch, char *const *argv);

/* For a running process, as it was started. */
struct error *launch_of_process(struct launch *launch, int proc, uint32_t pid);

void launch_deinit(struct launch *launch);
