#include "unwind/plt.h"

#include "unwind/conventions.h"

enum {
    SIZE = 6, /* of `call *slot(%rip)` and `jmp *slot(%rip)` */
    CALL = 0x15ff,
    JUMP = 0x25ff,
};

static uint64_t slot_at(const struct object *program, uint64_t elf_address, uint16_t opcode)
{
    struct reader reader = reader_at(object_loaded_range(program, elf_address, SIZE), 0);
    const bool matches = reader_u16(&reader) == opcode;
    const int64_t distance = reader_signed(&reader, sizeof(int32_t));

    return matches && !reader.failed ? elf_address + SIZE + (uint64_t)distance : 0;
}

uint64_t slot_of_call(const struct object *program, uint64_t return_address)
{
    uint64_t stub;

    /* A stub's jump may come after endbr64, and then have a bnd prefix. */
    if (direct_call_target(program, return_address, &stub))
        return slot_at(program, stub, JUMP) ?: slot_at(program, stub + 4, JUMP) ?: slot_at(program, stub + 5, JUMP);
    return slot_at(program, return_address - SIZE, CALL);
}
