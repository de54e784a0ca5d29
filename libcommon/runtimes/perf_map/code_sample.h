/* A few bytes of a running process's generated code, to tell later whether other code has taken its place. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct code_sample {
    uint8_t bytes[64]; /* zeros if they could not be read */
};

struct code_sample code_sample_take(uint32_t pid, uint64_t address);

/* False also if that can no longer be told. A compiler's patches to calls and jumps do not count. */
bool code_sample_is_replaced(const struct code_sample *sample, uint32_t pid, uint64_t address);
