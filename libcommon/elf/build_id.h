/* GNU build ids. */
#pragma once

#include "base/reader.h"

enum {
    BUILD_ID_MAX_SIZE = 20, /* the kernel's limit; a longer id is cut to it */
};

/*
 * Zero-padded, because the kernel's stack maps give an id that way and without its length.
 * So `size` only says how much to print, and takes no part in comparisons.
 */
struct build_id {
    uint8_t bytes[BUILD_ID_MAX_SIZE];
    uint32_t size; /* 0 if there is no id */
};

struct build_id_text {
    char hex[2 * BUILD_ID_MAX_SIZE + 1];
};

struct build_id build_id_from_bytes(struct bytes bytes);

/* From the kernel's stack maps. The size is a guess, since an id may itself end in zeros. */
struct build_id build_id_from_padded(const uint8_t bytes[BUILD_ID_MAX_SIZE]);

/* Returns the least size that the id can have: without its trailing zeros. */
uint32_t build_id_min_size(const struct build_id *id);

/* True only if both exist and are the same. */
bool build_id_matches(const struct build_id *a, const struct build_id *b);

struct build_id_text build_id_format(const struct build_id *id);
