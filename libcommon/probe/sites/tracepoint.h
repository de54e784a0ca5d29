/* The layout of a tracepoint's record, from its `format` file in tracefs. */
#pragma once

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
