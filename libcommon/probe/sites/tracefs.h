/* Reads tracefs: the lists of tracepoints and traceable functions, and each tracepoint's `format` file. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/text.h"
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

/* Leaves `found` false if there is no such tracepoint. */
struct error *tracefs_read_tracepoint(int tracefs, const char *category, const char *name,
                                      struct tracepoint *tracepoint, bool *found);

/* `group` is a tracepoint's category, or NULL. */
typedef struct error *name_visitor(void *context, const char *group, const char *name);

struct error *tracefs_visit_tracepoints(int tracefs, name_visitor *visit, void *context);

/* Visits the kernel's functions: those that can be probed if `tracefs` is open and says which, else all. */
struct error *tracefs_visit_functions(int tracefs, name_visitor *visit, void *context);
