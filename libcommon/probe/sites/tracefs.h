/* Reads tracefs: the lists of tracepoints and traceable functions, and each tracepoint's `format` file. */
#pragma once

#include <stdio.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/vector.h"

struct tracepoint_field {
    const char *name;
    const char *type; /* as the file spells it, without the name, any array bounds and __data_loc */
    uint32_t offset;
    uint32_t size;
    uint32_t array_length; /* 0 if it is no array */
    bool is_signed;
    bool is_data_loc;
};

/* All zeros is an empty one. */
struct tracepoint {
    uint32_t id;
    VECTOR(struct tracepoint_field) fields; /* without the common_* ones, which BPF does not get */
    struct arena arena;
};

struct error *tracepoint_parse(const char *format, struct tracepoint *tracepoint);
void tracepoint_deinit(struct tracepoint *tracepoint);

/* Opens the host's tracefs or, if it has none mounted, a private one that nobody else sees. */
struct error *tracefs_open(int *tracefs);

/* These leave a tracepoint empty, with an `id` of 0, if there is no such one. */
struct error *tracefs_read_tracepoint(int tracefs, const char *category, const char *name,
                                      struct tracepoint *tracepoint);
struct error *tracefs_read_syscall(int tracefs, const char *syscall, struct tracepoint *enter,
                                   struct tracepoint *exit);

/* An iterator over the kernel's tracepoints or functions. Start with zeros. */
struct kernel_names {
    const char *category; /* of a tracepoint; else NULL */
    const char *name;
    FILE *file;
    enum {
        NAMES_TRACEPOINTS,
        NAMES_FTRACE,
        NAMES_KALLSYMS
    } format;
    char line[1024];
};

struct error *kernel_names_of_tracepoints(struct kernel_names *names, int tracefs);

/* Lists those that can be probed if `tracefs` is open and says which; else all. */
struct error *kernel_names_of_functions(struct kernel_names *names, int tracefs);

/* False at the end. */
bool kernel_names_next(struct kernel_names *names);
void kernel_names_deinit(struct kernel_names *names);
