/* The runtimes that generate code, each known by its file, and what a user can ask of each. */
#pragma once

#include "process/address_space.h"

enum jit_runtime {
    JIT_NONE, /* the code is not generated */
    JIT_UNKNOWN,
    JIT_HOTSPOT,
    JIT_NODE,
    JIT_DOTNET,
    JIT_ERLANG,
    JIT_PHP,
    JIT_LUAJIT,
    JIT_RUNTIME_COUNT,
};

/* What to do, in the imperative; NULL where there is no way, or no need. */
struct jit_hints {
    const char *perf_map;
    const char *frame_pointers;
};

struct jit_hints jit_runtime_hints(enum jit_runtime runtime);

/* Returns OpenTelemetry's profile.frame.type for its code, or NULL. */
const char *jit_runtime_frame_type(enum jit_runtime runtime);

/* Returns JIT_UNKNOWN for any other file. */
enum jit_runtime jit_runtime_of_file(const char *name);

/* Returns JIT_UNKNOWN for a process with none of them, or with several. `space` may be NULL. */
enum jit_runtime jit_runtime_of_process(const struct address_space *space);
