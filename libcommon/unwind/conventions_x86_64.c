#include "unwind/conventions.h"

#include <string.h>

enum {
    DIRECT_CALL = 0xe8,
    DIRECT_CALL_LENGTH = 5,
};

static const struct restore return_address = {REGISTER_PC, {.base = BASE_CFA, .load = true, .offset = -8}};

const struct rule bare_function_rule = {
    .cfa = {.base = REGISTER_SP, .offset = 8},
    .restore_count = 1,
    .restores = &return_address,
};

static const struct restore frame_record[] = {
    {REGISTER_FP, {.base = BASE_CFA, .load = true, .offset = -16}},
    {REGISTER_PC, {.base = BASE_CFA, .load = true, .offset = -8}},
};

const struct rule frame_pointer_rule = {
    .cfa = {.base = REGISTER_FP, .offset = 16},
    .restore_count = ARRAY_SIZE(frame_record),
    .restores = frame_record,
};

/* The stack pointer is at a ucontext, whose general registers start 40 bytes in. */
#define SAVED(reg, index)                                              \
    {                                                                  \
        reg,                                                           \
        {                                                              \
            .base = BASE_CFA, .load = true, .offset = 40 + 8 * (index) \
        }                                                              \
    }

static const struct restore signal_context[] = {
    SAVED(REGISTER_R8, 0),  SAVED(REGISTER_R9, 1),  SAVED(REGISTER_R10, 2), SAVED(REGISTER_R11, 3),
    SAVED(REGISTER_R12, 4), SAVED(REGISTER_R13, 5), SAVED(REGISTER_R14, 6), SAVED(REGISTER_R15, 7),
    SAVED(REGISTER_DI, 8),  SAVED(REGISTER_SI, 9),  SAVED(REGISTER_FP, 10), SAVED(REGISTER_BX, 11),
    SAVED(REGISTER_DX, 12), SAVED(REGISTER_AX, 13), SAVED(REGISTER_CX, 14), SAVED(REGISTER_SP, 15),
    SAVED(REGISTER_PC, 16),
};

const struct rule signal_return_rule = {
    .is_signal = true,
    .cfa = {.base = REGISTER_SP},
    .restore_count = ARRAY_SIZE(signal_context),
    .restores = signal_context,
};

bool keeps_frame_pointer(const struct rule *rule)
{
    return rule->cfa.base == REGISTER_FP;
}

bool is_signal_return(const struct object *program, uint64_t elf_address)
{
    /* mov $SYS_rt_sigreturn, %rax; syscall */
    static const uint8_t stub[] = {0x48, 0xc7, 0xc0, 0x0f, 0x00, 0x00, 0x00, 0x0f, 0x05};
    static const uint8_t boundaries[] = {0, 7, 9}; /* where a thread can be in it */
    uint8_t code[sizeof(stub)];

    for (size_t i = 0; i < ARRAY_SIZE(boundaries); i++)
        if (object_read(program, elf_address - boundaries[i], code, sizeof(code)) == sizeof(code) &&
            !memcmp(code, stub, sizeof(code)))
            return true;
    return false;
}

bool direct_call_target(const struct object *program, uint64_t elf_address, uint64_t *target)
{
    uint8_t code[DIRECT_CALL_LENGTH];
    const size_t size = object_read(program, elf_address - sizeof(code), code, sizeof(code));
    struct reader reader = reader_at((struct bytes){code, size}, 0);
    const bool is_call = reader_u8(&reader) == DIRECT_CALL;

    *target = elf_address + (uint64_t)reader_signed(&reader, sizeof(int32_t));
    return is_call && !reader.failed;
}
