#include "probe/sites/emulation.h"

/* Whatever depends on the program counter: see arm_probe_decode_insn() in the kernel. */
bool instruction_is_emulated(struct bytes code)
{
    struct reader reader = reader_at(code, 0);
    const uint32_t word = reader_u32(&reader);

    return (word & 0x7c000000) == 0x14000000 || /* b, bl */
           (word & 0x7c000000) == 0x34000000 || /* cbz, tbz */
           (word & 0xff000000) == 0x54000000 || /* b.cond */
           (word & 0xfe000000) == 0xd6000000 || /* br, blr, ret */
           (word & 0x1f000000) == 0x10000000 || /* adr, adrp */
           (word & 0x3b000000) == 0x18000000;   /* ldr of a literal */
}

/* A prologue stores to the stack before it comes to any of those, so no probe moves. */
bool instruction_is_skippable(struct bytes code, struct instruction_effect *effect)
{
    (void)code;
    *effect = (struct instruction_effect){0};
    return false;
}

uint32_t scratch_registers(void)
{
    return 0;
}

bool next_possible_jump(struct bytes code, bool is_short, size_t *at, int64_t *target)
{
    (void)is_short;
    *at = code.size;
    *target = 0;
    return false;
}

struct bytes trial_function(bool is_emulated)
{
    static const uint32_t code[2][2] = {
        {0xaa0003e0, 0xd65f03c0}, /* mov x0, x0; ret */
        {0x14000001, 0xd65f03c0}, /* b .+4; ret */
    };

    return (struct bytes){(const uint8_t *)code[is_emulated], sizeof(code[0])};
}
