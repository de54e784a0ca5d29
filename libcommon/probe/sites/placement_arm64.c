#include "probe/sites/placement.h"

/* The kernel itself refuses what it cannot step. */
const char *stepping_hazard(struct bytes code)
{
    (void)code;
    return NULL;
}

bool stepping_is_nop(struct bytes code)
{
    struct reader reader = reader_at(code, 0);

    return reader_u32(&reader) == 0xd503201f;
}

/* Every branch counts instructions, and has the low 14 bits of the distance at bit 0 or at bit 5. */
size_t stepping_last_branch_to_start(struct bytes code)
{
    struct reader reader = reader_at(code, 0);
    size_t end = 0;

    for (uint32_t distance = 0; reader.position + sizeof(uint32_t) <= code.size; distance--) {
        const uint32_t word = reader_u32(&reader);

        if (!((word ^ distance) & 0x3fff) || !((word >> 5 ^ distance) & 0x3fff))
            end = reader.position;
    }
    return end;
}
