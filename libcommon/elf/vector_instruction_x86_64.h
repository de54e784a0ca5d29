/*
 * Decodes instructions with a VEX or EVEX prefix: AVX to AVX-512, and BMI. Capstone 4 lacks many of them, and
 * gets the length of others wrong. But their encoding is regular, and none of them jumps or pushes.
 */
#pragma once

#include "elf/instruction.h"

enum {
    PREFIX_EVEX = 0x62,
    PREFIX_VEX3 = 0xc4,
    PREFIX_VEX2 = 0xc5,
};

static inline bool is_vector_prefix(uint8_t byte)
{
    return byte == PREFIX_EVEX || byte == PREFIX_VEX3 || byte == PREFIX_VEX2;
}

/* False if `code` starts with no such instruction, or with one from an opcode map that we do not know. */
bool vector_instruction_decode(struct bytes code, struct instruction *result);
