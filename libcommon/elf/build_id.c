#include "elf/build_id.h"

#include <stdio.h>
#include <string.h>

struct build_id build_id_from_bytes(struct bytes bytes)
{
    struct build_id id = {.size = (uint32_t)MIN(bytes.size, BUILD_ID_MAX_SIZE)};

    if (id.size)
        memcpy(id.bytes, bytes.data, id.size);
    return id;
}

struct build_id build_id_from_padded(const uint8_t bytes[BUILD_ID_MAX_SIZE])
{
    struct build_id id = build_id_from_bytes((struct bytes){bytes, BUILD_ID_MAX_SIZE});

    id.size = (uint32_t)MAX(align_up(build_id_min_size(&id), 4), 8);
    return id;
}

uint32_t build_id_min_size(const struct build_id *id)
{
    uint32_t size = id->size;

    while (size > 1 && !id->bytes[size - 1])
        size--;
    return size;
}

bool build_id_matches(const struct build_id *a, const struct build_id *b)
{
    return a->size && b->size && !memcmp(a->bytes, b->bytes, sizeof(a->bytes));
}

struct build_id_text build_id_format(const struct build_id *id)
{
    struct build_id_text text = {""};

    for (size_t i = 0; i < id->size; i++)
        snprintf(&text.hex[2 * i], 3, "%02x", id->bytes[i]);
    return text;
}
