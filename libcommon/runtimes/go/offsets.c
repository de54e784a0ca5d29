#include "runtimes/go/offsets.h"

/* clang-format off */
static const struct go_offsets known_offsets[] = {
    /*            header:       function:     module:  inlined call:
     * magic      text  parts   entry  size   data     size  name  site */
    {0xfffffffa,  0,    24,     8,     44,    0,       20,   12,   16}, /* Go 1.16 and 1.17 */
    {0xfffffff0,  24,   32,     4,     40,    304,     20,   12,   16}, /* 1.18 and 1.19 */
    {0xfffffff1,  24,   32,     4,     44,    320,     16,   4,    8},  /* 1.20 to 1.27 */
};
/* clang-format on */

/* The first part directly follows the header, but for alignment. */
static bool parts_ascend(const struct go_offsets *offsets, struct bytes header)
{
    uint64_t previous = offsets->header_parts + (uint64_t)GO_PART_COUNT * GO_WORD;

    if (go_part_offset(offsets, header, GO_NAMES) > 2 * previous)
        return false;
    for (size_t part = 0; part < GO_PART_COUNT; part++) {
        const uint64_t offset = go_part_offset(offsets, header, part);

        if (offset < previous || offset > UINT32_MAX)
            return false;
        previous = offset;
    }
    return true;
}

const struct go_offsets *go_offsets_of(struct bytes header)
{
    struct reader reader = reader_at(header, 0);
    const uint32_t magic = reader_u32(&reader);
    const uint16_t padding = reader_u16(&reader);
    const uint8_t quantum = reader_u8(&reader);
    const uint8_t word_size = reader_u8(&reader);

    if (padding || !quantum || word_size != GO_WORD)
        return NULL;
    for (size_t i = 0; i < ARRAY_SIZE(known_offsets); i++)
        if (known_offsets[i].magic == magic)
            return parts_ascend(&known_offsets[i], header) ? &known_offsets[i] : NULL;
    return NULL;
}
