/* The runtimes, and their parts of the structures that generic code carries without looking inside. */
#pragma once

#include "bpf/abi/runtimes/go.h"
#include "bpf/abi/runtimes/php.h"
#include "bpf/abi/runtimes/python.h"
#include "bpf/abi/runtimes/ruby.h"
#include "bpf/abi/runtimes/v8.h"

enum runtime_id {
    NO_RUNTIME,
    RUNTIME_GO,
    RUNTIME_PYTHON,
    RUNTIME_HOTSPOT,
    RUNTIME_V8,
    RUNTIME_RUBY,
    RUNTIME_PHP,
    RUNTIME_PERF_MAP,
    RUNTIME_COUNT,
};

/* Sets of runtimes have a bit for each id. */
enum {
    RUNTIMES_WITH_SECTIONS = 1 << RUNTIME_PHP | 1 << RUNTIME_PYTHON | 1 << RUNTIME_V8 | 1 << RUNTIME_RUBY,
    RUNTIMES_WITH_LABELS = 1 << RUNTIME_GO,
    RUNTIMES_WITH_THREAD_NAMES = 1 << RUNTIME_PYTHON | 1 << RUNTIME_HOTSPOT | 1 << RUNTIME_RUBY,
};

/* Where a process keeps things, as user space has found out from its files. */
struct runtime_info {
    struct go_info go;
    struct php_offsets php;
    struct python_offsets python;
    struct v8_offsets v8;
    struct ruby_info ruby;
};

/* What BPF itself learns of a process. */
struct runtime_cache {
    struct python_search python;
};

/* What a runtime knows of one thread's stacks, for its steps in the unwinder. */
struct runtime_stacks {
    struct go_stacks go;
};

/* What the walkers have found out at an event, for the copying of its stack. */
struct runtime_findings {
    struct ruby_vm_stack ruby;
};

/* A walker's variables, which would not fit on BPF's stack. */
union runtime_scratch {
    struct php_scratch php;
    struct python_scratch python;
    struct v8_scratch v8;
    struct ruby_scratch ruby;
};
