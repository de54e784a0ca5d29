/* A BPF array that user space reads and writes as memory. */
#pragma once

#include <bpf/libbpf.h>

#include "base/error.h"

/* All zeros is one that is not mapped. */
struct shared_array {
    void *memory;
    size_t size;
};

struct error *shared_array_init(struct shared_array *array, const struct bpf_object *bpf, const char *name);
void shared_array_deinit(struct shared_array *array);
