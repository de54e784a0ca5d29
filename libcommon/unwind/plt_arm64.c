#include "unwind/plt.h"

#include "unwind/conventions.h"

/* A stub starts with `adrp x16, page; ldr x17, [x16, #offset]`, perhaps after `bti c`. */
uint64_t slot_of_call(const struct object *program, uint64_t return_address)
{
    uint64_t stub;

    if (!direct_call_target(program, return_address, &stub))
        return 0;

    struct reader reader = reader_at(object_loaded_range(program, stub, 3 * sizeof(uint32_t)), 0);
    uint32_t adrp = reader_u32(&reader);
    if (adrp == 0xd503245f) {
        adrp = reader_u32(&reader);
        stub += sizeof(adrp);
    }

    const uint32_t ldr = reader_u32(&reader);
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
        return 0;

    const uint64_t pages = (adrp >> 3 & 0xffffc) + (adrp >> 29 & 3) - (uint64_t)(adrp >> 3 & 0x100000);
    return ((stub >> 12) + pages) * 4096 + (ldr >> 10 & 0xfff) * sizeof(uint64_t);
}
