#include "probe/sites/emulation.h"

enum {
    REX_B = 1,
    REX_R = 4,
    REX_W = 8,
};

/* See branch_setup_xol_ops() and push_setup_xol_ops() in the kernel. Only newer ones emulate long nops. */
bool instruction_is_emulated(struct bytes code)
{
    struct reader reader = reader_at(code, 0);
    const uint8_t first = reader_u8(&reader), second = reader_u8(&reader);

    return (first & 0xf8) == 0x50 || (first == 0x41 && (second & 0xf8) == 0x50) || /* push */
           (first & 0xf0) == 0x70 || (first == 0x0f && (second & 0xf0) == 0x80) || /* conditional jumps */
           first == 0xeb || first == 0xe9 || first == 0xe8 || first == 0x90;       /* jmp, call, nop */
}

/* Takes a register's number as instructions encode it. */
static uint32_t register_bit(unsigned low_bits, bool is_extended)
{
    static const uint8_t numbers[] = {REGISTER_AX, REGISTER_CX, REGISTER_DX, REGISTER_BX,
                                      REGISTER_SP, REGISTER_FP, REGISTER_SI, REGISTER_DI};

    return 1U << (is_extended ? REGISTER_R8 + (low_bits & 7) : numbers[low_bits & 7]);
}

/* `reader` is past the opcode. The only memory that is sure to be mapped is the file's own, by %rip. */
static bool has_plain_operands(uint8_t rex, uint8_t opcode, struct reader *reader,
                               struct instruction_effect *effect)
{
    const uint8_t modrm = reader_u8(reader), operation = modrm >> 3 & 7;
    const bool is_direct = modrm >> 6 == 3, is_readable = is_direct || (modrm & 0xc7) == 5;
    const uint32_t reg = register_bit(operation, rex & REX_R), rm = register_bit(modrm, rex & REX_B);

    switch (opcode) {
    case 0x38 ... 0x3b: /* cmp */
    case 0x84 ... 0x85: /* test */
        return is_readable;
    case 0xf6 ... 0xf7: /* test with a constant, among others */
        return is_readable && !operation;
    case 0x80: /* arithmetic with a constant, of which 7 is cmp and 5 is sub */
    case 0x81:
    case 0x83:
        if (operation == 7)
            return is_readable;
        if (opcode != 0x80 && rex == (0x40 | REX_W) && modrm == 0xec) {
            const int64_t size = reader_signed(reader, opcode == 0x81 ? 4 : 1);

            effect->lowered = (uint32_t)size;
            return size > 0;
        }
        effect->written = rm;
        return is_direct && opcode != 0x80;
    case 0x01: /* add */
    case 0x09: /* or */
    case 0x21: /* and */
    case 0x29: /* sub */
    case 0x31: /* xor */
    case 0x89: /* mov */
    case 0xc1: /* shifts */
        effect->written = rm;
        return is_direct;
    case 0x63: /* movslq */
    case 0x8b: /* mov */
    case 0x8d: /* lea */
        effect->written = reg;
        return is_readable || opcode == 0x8d;
    default:
        return false;
    }
}

bool instruction_is_skippable(struct bytes code, struct instruction_effect *effect)
{
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    struct reader reader = reader_at(code, 0);
    const uint8_t first = reader_u8(&reader), rex = (first & 0xf0) == 0x40 ? first : 0;
    const uint8_t opcode = rex ? reader_u8(&reader) : first;

    *effect = (struct instruction_effect){0};
    if (code.size >= sizeof(endbr64) && !memcmp(code.data, endbr64, sizeof(endbr64)))
        return true;
    if (opcode == 0x0f)
        return reader_u8(&reader) == 0x1f; /* nop */
    if ((opcode & 0xf8) != 0xb8)
        return has_plain_operands(rex, opcode, &reader, effect);
    effect->written = register_bit(opcode, rex & REX_B); /* mov of a constant */
    return true;
}

/* Not %rdi, by which V8's frames are found. */
uint32_t scratch_registers(void)
{
    return 1U << REGISTER_AX | 1U << REGISTER_CX | 1U << REGISTER_DX | 1U << REGISTER_SI | 1U << REGISTER_R8 |
           1U << REGISTER_R9 | 1U << REGISTER_R10 | 1U << REGISTER_R11;
}

bool next_possible_jump(struct bytes code, bool is_short, size_t *at, int64_t *target)
{
    const size_t width = is_short ? 1 : 4;

    for (size_t i = *at; i + width < code.size; i++) {
        const uint8_t opcode = code.data[i];

        if (is_short
                ? (opcode & 0xf0) == 0x70 || (opcode & 0xfc) == 0xe0 || opcode == 0xeb
                : (opcode & 0xfe) == 0xe8 || (i && code.data[i - 1] == 0x0f && (opcode & 0xf0) == 0x80)) {
            struct reader reader = reader_at(code, *at = i + 1);

            *target = (int64_t)(*at + width) + reader_signed(&reader, width);
            return true;
        }
    }
    return false;
}

struct bytes trial_function(bool is_emulated)
{
    static const uint8_t code[2][3] = {
        {0x89, 0xf8, 0xc3}, /* mov %edi, %eax; ret */
        {0x50, 0x58, 0xc3}, /* push %rax; pop %rax; ret */
    };

    return (struct bytes){code[is_emulated], sizeof(code[0])};
}
