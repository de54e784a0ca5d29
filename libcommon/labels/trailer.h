/* Makes labels of the chunks that BPF put at the end of a record. */
#pragma once

#include "base/reader.h"
#include "labels/label_set.h"

/* Callbacks for what has to be read from the traced process. */
struct trailer_callbacks {
    /* Fills `buffer` with the `size` bytes at `address`, and one more. */
    bool (*reread)(void *context, uint64_t address, char *buffer, size_t size);
    /* Returns the name of an OpenTelemetry attribute, or none. */
    struct bytes (*otel_key)(void *context, uint64_t info_id, uint8_t index);
    void *context;
};

/* Adds to `set`. Returns whether BPF knew where the process keeps its labels. */
bool trailer_decode(struct bytes trailer, bool has_cgroup, const struct trailer_callbacks *callbacks,
                    struct label_set *set);

/* Replaces `text` with the characters of a chunk that has these flags, as UTF-8. */
void chunk_decode_text(uint16_t flags, struct bytes bytes, struct text *text);

enum {
    CONTAINER_ID_SIZE = 64,
};

/* Finds a container's id in a cgroup path. Knows those of Docker, containerd, CRI-O and Podman, under systemd
 * or not. Returns the innermost id, or none. */
struct bytes container_id_in(const char *cgroup);
