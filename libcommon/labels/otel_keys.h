/* OpenTelemetry's process context: a process's resource, and the names of its threads' attributes. */
#pragma once

#include "base/arena.h"
#include "base/reader.h"
#include "base/text.h"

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

/* Replaces `payload` with that of a running process's context. False if it has none. */
bool otel_context_read(int proc, uint32_t tid, struct text *payload);

/* Returns the string that the payload's resource has under `key`, or none. */
struct bytes otel_context_resource(struct bytes payload, const char *key);
