#include "probe/sites/placement.h"

#include <string.h>

#include "elf/instruction.h"

/* Returns the opcode's first two bytes, the first in the high half. */
static uint32_t opcode_of(struct bytes code, bool *repeats)
{
    static const uint8_t prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3};
    struct reader reader = reader_at(code, 0);
    uint8_t first;

    *repeats = false;
    while (first = reader_u8(&reader), memchr(prefixes, first, sizeof(prefixes)) || (first & 0xf0) == 0x40)
        *repeats |= first == 0xf2 || first == 0xf3;
    return (uint32_t)first << 8 | reader_u8(&reader);
}

const char *stepping_hazard(struct bytes code)
{
    static const uint8_t string_operations[] = {0xa4, 0xa5, 0xa6, 0xa7, 0xaa, 0xab, 0xac, 0xad, 0xae, 0xaf};
    bool repeats;
    const uint32_t opcode = opcode_of(code, &repeats);

    if (opcode == 0x0f05 || opcode == 0xcd80)
        return "a system call, which no signal can interrupt under a probe";
    if (opcode >> 8 == 0x9c)
        return "a pushf, which under a probe saves the trap flag, so that the program dies of SIGTRAP";
    if (repeats && memchr(string_operations, (int)(opcode >> 8), sizeof(string_operations)))
        return "a repeated string instruction, which hits a probe once for each element";
    return NULL;
}

bool stepping_is_nop(struct bytes code)
{
    bool repeats;
    const uint32_t opcode = opcode_of(code, &repeats);

    return opcode >> 8 == 0x90 || opcode == 0x0f1f;
}

/* The short ones are 70 to 7f, which are conditional, e0 to e3, which count, and eb. */
size_t stepping_last_branch_to_start(struct bytes code)
{
    size_t end = 0;

    for (size_t at = 0; at + 1 < code.size; at++) {
        const uint8_t opcode = code.data[at];
        const bool is_short = (opcode & 0xf0) == 0x70 || (opcode & 0xfc) == 0xe0 || opcode == 0xeb;
        uint64_t target;

        if (is_short ? (int8_t)code.data[at + 1] == -(int64_t)(at + 2)
                     : instruction_may_jump(code, at, 0, &target) && !target)
            end = at + 2;
    }
    return end;
}
