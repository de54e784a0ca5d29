/* The names of OpenTelemetry's thread attributes, which a process publishes once, in its process context. */
#pragma once

#include "base/arena.h"
#include "base/reader.h"
#include "base/vector.h"

/* All zeros is an empty list. */
struct otel_keys {
    VECTOR(struct bytes) names; /* by index */
    struct arena arena;
};

void otel_keys_deinit(struct otel_keys *keys);

/* Adds the names that a context's payload has beyond those already there. A process only ever appends. */
void otel_keys_parse(struct otel_keys *keys, struct bytes payload);

/* The same from a running process. `proc` is a descriptor for /proc. */
void otel_keys_read(struct otel_keys *keys, int proc, uint32_t tid);
