/* The runtimes, and their parts of the structures that generic code carries without looking inside. */
#pragma once

#include "bpf/abi/runtimes/go.h"
#include "bpf/abi/runtimes/python.h"

enum runtime_id {
    NO_RUNTIME,
    RUNTIME_GO,
    RUNTIME_PYTHON,
    RUNTIME_PERF_MAP,
    RUNTIME_COUNT,
};

/* Sets of runtimes have a bit for each id. */
enum {
    RUNTIMES_WITH_SECTIONS = 1 << RUNTIME_PYTHON,
    RUNTIMES_WITH_LABELS = 1 << RUNTIME_GO,
};

/* Where a process keeps things, as user space has found out from its files. */
struct runtime_info {
    struct go_info go;
    struct python_offsets python;
};

/* What BPF itself learns of a process. */
struct runtime_cache {
    struct python_search python;
};

/* What a runtime knows of one thread's stacks, for its steps in the unwinder. */
struct runtime_stacks {
    struct go_stacks go;
};

/* A walker's variables, which would not fit on BPF's stack. */
union runtime_scratch {
    struct python_scratch python;
};
