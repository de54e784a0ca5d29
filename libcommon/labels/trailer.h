/* Makes labels of the chunks that BPF put at the end of a record. */
#pragma once

#include "labels/label_set.h"

/* What only the running tool can find out. */
struct trailer_help {
    /* Fills `buffer` with the `size` bytes at `address`, and one more. */
    bool (*reread)(void *context, uint64_t address, char *buffer, size_t size);
    /* Returns the name of an OpenTelemetry attribute, or none. */
    struct bytes (*otel_key)(void *context, uint64_t info_id, uint8_t index);
    void *context;
};

/* Adds to `set`. Returns whether BPF knew where the process keeps its labels. */
bool trailer_decode(struct bytes trailer, bool has_cgroup, const struct trailer_help *help,
                    struct label_set *set);
