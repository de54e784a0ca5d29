#include "unwind/conventions.h"

#include <string.h>

enum {
    INSTRUCTION_SIZE = 4,
};

static const struct restore return_address = {REGISTER_PC, {.base = REGISTER_LR}};

const struct rule bare_function_rule = {
    .cfa = {.base = REGISTER_SP},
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

/* The stack pointer is at a siginfo of 128 bytes and a ucontext, whose registers start 184 bytes in. */
#define SAVED(reg)                                                          \
    {                                                                       \
        (reg),                                                              \
        {                                                                   \
            .base = BASE_CFA, .load = true, .offset = 128 + 184 + 8 * (reg) \
        }                                                                   \
    }
#define SAVED_FOUR(first) SAVED(first), SAVED((first) + 1), SAVED((first) + 2), SAVED((first) + 3)

static const struct restore signal_context[REGISTER_COUNT] = {
    SAVED_FOUR(0),  SAVED_FOUR(4),  SAVED_FOUR(8),  SAVED_FOUR(12),     SAVED_FOUR(16),
    SAVED_FOUR(20), SAVED_FOUR(24), SAVED_FOUR(28), SAVED(REGISTER_PC),
};

const struct rule signal_return_rule = {
    .is_signal = true,
    .cfa = {.base = REGISTER_SP},
    .restore_count = ARRAY_SIZE(signal_context),
    .restores = signal_context,
};

/* gcc counts the CFA from the stack pointer even so. It saves the pair whenever it makes a record. */
bool keeps_frame_pointer(const struct rule *rule)
{
    const struct formula *fp = rule_restore(rule, REGISTER_FP), *pc = rule_restore(rule, REGISTER_PC);

    return fp && pc && fp->load && pc->load && fp->base == pc->base && fp->base != BASE_EXPRESSION &&
           (uint64_t)pc->offset - (uint64_t)fp->offset == sizeof(uint64_t);
}

bool is_signal_return(const struct object *program, uint64_t elf_address)
{
    static const uint32_t stub[] = {0xd2801168, 0xd4000001}; /* mov x8, #SYS_rt_sigreturn; svc #0 */
    uint32_t code[ARRAY_SIZE(stub)];

    for (size_t into = 0; into <= sizeof(stub); into += INSTRUCTION_SIZE)
        if (object_read(program, elf_address - into, code, sizeof(code)) == sizeof(code) &&
            !memcmp(code, stub, sizeof(code)))
            return true;
    return false;
}

/* Returns 0, which is no instruction, if there is none. */
static uint32_t instruction_before(const struct object *program, uint64_t elf_address)
{
    uint32_t word;

    if (elf_address % INSTRUCTION_SIZE ||
        object_read(program, elf_address - sizeof(word), &word, sizeof(word)) != sizeof(word))
        return 0;
    return word;
}

static bool is_direct_call(uint32_t word)
{
    return word >> 26 == 0x25; /* bl */
}

bool follows_call(const struct object *program, uint64_t elf_address)
{
    const uint32_t word = instruction_before(program, elf_address);

    return is_direct_call(word) || (word & 0xfeff0000) == 0xd63f0000; /* blr, signed or not */
}

bool direct_call_target(const struct object *program, uint64_t elf_address, uint64_t *target)
{
    const uint32_t word = instruction_before(program, elf_address);
    const int64_t instructions = (int64_t)(word & 0x1ffffff) - (int64_t)(word & 0x2000000);

    *target = elf_address + (uint64_t)((instructions - 1) * INSTRUCTION_SIZE);
    return is_direct_call(word);
}
