/* Reads words of a thread's stack out of the copy that was taken at an event. */
#pragma once

#include "base/reader.h"
#include "bpf/abi/stack_copy.h"

struct stack_memory {
    const struct stack_copy *copy;
    struct bytes bytes;
    bool read_past_limit; /* a read failed that a longer copy would have served */
};

/* False if the word at `address` is not in the copy. */
bool stack_memory_read(struct stack_memory *memory, uint64_t address, uint64_t *word);
