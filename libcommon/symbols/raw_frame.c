#include "symbols/raw_frame.h"

#include <ctype.h>
#include <inttypes.h>

const char *raw_frame_format(struct arena *arena, const char *name, uint64_t offset, const char *key)
{
    return arena_printf(arena, "[%s+0x%" PRIx64 "@%s]", name, offset, key);
}

/* From the right, since a name can have any of these marks in it. */
bool raw_frame_parse(struct bytes text, struct raw_frame *frame)
{
    if (text.size < 2 || text.data[0] != '[' || text.data[text.size - 1] != ']')
        return false;

    const uint8_t *end = text.data + text.size - 1, *at = memrchr(text.data, '@', text.size);
    const uint8_t *plus = at ? memrchr(text.data, '+', (size_t)(at - text.data)) : NULL;
    if (!plus || at - plus <= 3 || at - plus > 3 + 16 || memcmp(plus, "+0x", 3) != 0)
        return false;
    for (const uint8_t *digit = plus + 3; digit < at; digit++)
        if (!isxdigit(*digit))
            return false;
    *frame = (struct raw_frame){
        .name = {text.data + 1, (size_t)(plus - text.data - 1)},
        .offset = strtoull((const char *)plus + 3, NULL, 16),
        .key = {at + 1, (size_t)(end - at - 1)},
    };
    return identity_from_key(frame->key, &(struct identity){0});
}
