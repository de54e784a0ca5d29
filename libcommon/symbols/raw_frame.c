#include "symbols/raw_frame.h"

#include <ctype.h>
#include <inttypes.h>

#include "elf/code_segments.h"

const char *raw_frame_format(struct arena *arena, const char *name, uint64_t offset, const char *key)
{
    return arena_printf(arena, "[%s+0x%" PRIx64 "@%s]", name, offset, key);
}

const char *raw_key_format(struct arena *arena, const struct module *module)
{
    const struct identity identity = module_identity(module);
    const struct identity_text key = identity_key(&identity);
    const uint64_t bias = module->identity ? module->code_bias
                          : module->object ? object_moved_code_bias(module->object)
                                           : 0;

    return bias && *key.text ? arena_printf(arena, "%s+0x%" PRIx64, key.text, bias)
                             : arena_string(arena, key.text);
}

/* Takes "+0xNUMBER" off the end of `text`. */
static bool take_number(struct bytes *text, uint64_t *number)
{
    const uint8_t *plus = text->size ? memrchr(text->data, '+', text->size) : NULL;
    const size_t length = plus ? (size_t)(text->data + text->size - plus) : 0;
    char digits[16 + 1] = "";

    if (length <= 3 || length - 3 >= sizeof(digits) || memcmp(plus, "+0x", 3) != 0)
        return false;
    for (size_t i = 3; i < length; i++)
        if (!isxdigit(plus[i]))
            return false;
    *number = strtoull(memcpy(digits, plus + 3, length - 3), NULL, 16);
    text->size -= length;
    return true;
}

bool raw_key_parse(struct bytes key, struct identity *identity, uint64_t *code_bias)
{
    *code_bias = 0;
    take_number(&key, code_bias);
    return identity_from_key(key, identity);
}

/* From the right, since a name can have any of these marks in it. */
bool raw_frame_parse(struct bytes text, struct raw_frame *frame)
{
    if (text.size < 2 || text.data[0] != '[' || text.data[text.size - 1] != ']')
        return false;

    const uint8_t *end = text.data + text.size - 1, *at = memrchr(text.data, '@', text.size);
    if (!at)
        return false;
    *frame = (struct raw_frame){.name = {text.data + 1, (size_t)(at - text.data - 1)},
                                .key = {at + 1, (size_t)(end - at - 1)}};
    return take_number(&frame->name, &frame->offset) &&
           raw_key_parse(frame->key, &(struct identity){0}, &(uint64_t){0});
}
