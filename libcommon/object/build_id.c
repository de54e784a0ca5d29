#include "object/build_id.h"

#include <stdio.h>
#include <string.h>

struct build_id build_id_from_bytes(struct bytes bytes)
{
    struct build_id id = {.size = (uint32_t)MIN(bytes.size, BUILD_ID_MAX_SIZE)};

    if (id.size)
        memcpy(id.bytes, bytes.data, id.size);
    return id;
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
