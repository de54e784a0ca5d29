/* Fast hashes for tables. Not for secrets, and not stable between releases. */
#pragma once

#include <string.h>

#include "base/macros.h"

static inline uint64_t hash_word(uint64_t word)
{
    const __uint128_t product = (__uint128_t)word * 0x9e3779b97f4a7c15; /* 2^64 over the golden ratio */

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_bytes(const void *bytes, size_t size)
{
    const uint8_t *next = bytes;
    uint64_t hash = hash_word(size + 1), word;

    for (; size >= sizeof(word); size -= sizeof(word), next += sizeof(word)) {
        memcpy(&word, next, sizeof(word));
        hash = hash_word(hash ^ word) + hash;
    }
    for (word = 0; size > 0; size--)
        word = word << 8 | *next++;
    return hash_word(hash ^ word);
}
