#include "unwind/conventions.h"

#include <string.h>

enum {
    PUSH_RBP = 0x55,
    DIRECT_CALL = 0xe8,
    DIRECT_CALL_LENGTH = 5,
};

static const struct restore return_address = {REGISTER_PC, {.base = BASE_CFA, .load = true, .offset = -8}};

const struct rule frameless_rule = {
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

/* push %rbp; mov %rsp,%rbp; sub $SIZE,%rsp */
bool last_prologue_sets_frame_pointer(struct decoder *decoder, struct bytes code, int64_t *record_offset)
{
    const uint8_t *end = code.data + code.size;

    for (const uint8_t *push = end; (push = memrchr(code.data, PUSH_RBP, (size_t)(push - code.data)));) {
        struct bytes rest = {push + 1, (size_t)(end - push) - 1};
        struct instruction second, third;

        if (!decoder_decode(decoder, rest, 0, &second))
            continue;
        if (second.kind == INSTRUCTION_ADD_TO_SP)
            return false;
        rest = (struct bytes){rest.data + second.size, rest.size - second.size};
        if (second.kind != INSTRUCTION_FP_FROM_SP || !decoder_decode(decoder, rest, 0, &third))
            continue;
        *record_offset = -third.operand;
        return third.kind == INSTRUCTION_ADD_TO_SP;
    }
    return false;
}

bool is_signal_return(const struct object *program, uint64_t elf_address)
{
    /* mov $SYS_rt_sigreturn, %rax; syscall */
    static const uint8_t stub[] = {0x48, 0xc7, 0xc0, 0x0f, 0x00, 0x00, 0x00, 0x0f, 0x05};
    static const uint8_t boundaries[] = {0, 7, 9}; /* of its instructions */
    uint8_t code[sizeof(stub)];

    for (size_t i = 0; i < ARRAY_SIZE(boundaries); i++)
        if (object_read(program, elf_address - boundaries[i], code, sizeof(code)) == sizeof(code) &&
            !memcmp(code, stub, sizeof(code)))
            return true;
    return false;
}

/* glibc's __start_context plainly never returns. */
bool ends_coroutine(const struct object *program __attribute__((unused)),
                    uint64_t elf_address __attribute__((unused)))
{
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

/*
 * [uprobes-trampoline] is: push rcx; push r11; push rax; mov; syscall; pop rax; pop r11; pop rcx; ret.
 * Indexed by instruction offset: the words on the stack at that point, including the return address.
 */
static const uint8_t words_in_trampoline[] = {
    [0] = 1, [1] = 2, [3] = 3, [4] = 4, [11] = 4, [13] = 4, [14] = 3, [16] = 2, [17] = 1,
};

static uint64_t frame_size(const struct frame *frame)
{
    const uint64_t offset = frame->offset;

    switch (frame->module->special) {
    case SPECIAL_VSYSCALL: /* a call there faults at once, and the kernel emulates it */
        return sizeof(uint64_t);
    case SPECIAL_UPROBES: /* BPF could not move the PC out of the uretprobe trampoline */
        return offset <= ARCH_TRAMPOLINE_END ? arch_pushed_by_trampoline(offset) : 0;
    case SPECIAL_UPROBES_TRAMPOLINE:
        return offset < ARRAY_SIZE(words_in_trampoline) ? words_in_trampoline[offset] * sizeof(uint64_t) : 0;
    default:
        return 0;
    }
}

bool kernel_code_rule(const struct frame *frame, struct rule *rule)
{
    *rule = frameless_rule;
    rule->cfa.offset = (int64_t)frame_size(frame);
    return rule->cfa.offset;
}

/* Some kernels turn a probed 5-byte nop into a call. Later ones need 10 bytes, to skip the red zone first. */
static const uint8_t short_nop[] = {0x0f, 0x1f, 0x44, 0, 0};
static const uint8_t long_nop[] = {0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0};

/* Whether that nop starts `distance` bytes before the frame. */
static bool has_nop(const struct frame *frame, uint64_t distance, const uint8_t *nop, size_t size)
{
    const struct object *program = frame->module ? frame->module->object : NULL;
    uint8_t code[sizeof(long_nop)];
    uint64_t start;

    return program && object_elf_address(program, frame->offset - distance, &start) &&
           object_read(program, start, code, size) == size && !memcmp(code, nop, size);
}

uint64_t stack_taken_after_probed_nop(const struct frame *frame)
{
    return has_nop(frame, sizeof(long_nop), long_nop, sizeof(long_nop)) ? ARCH_RED_ZONE : 0;
}

uint64_t stack_taken_in_probed_nop(const struct frame *frame, struct stack_memory memory, uint64_t sp)
{
    const uint64_t pushed = 4 * sizeof(uint64_t);
    uint64_t returns_to;

    /* The uprobe system call rewinds the registers to the nop one by one, so the PC may be there before SP
     * is. */
    if (stack_memory_read(&memory, sp + pushed - sizeof(returns_to), &returns_to)) {
        if (returns_to == frame->address + sizeof(short_nop) &&
            has_nop(frame, 0, short_nop, sizeof(short_nop)))
            return pushed;
        if (returns_to == frame->address + sizeof(long_nop) && has_nop(frame, 0, long_nop, sizeof(long_nop)))
            return pushed + ARCH_RED_ZONE;
    }
    return has_nop(frame, sizeof(long_nop) - sizeof(short_nop), long_nop, sizeof(long_nop)) ? ARCH_RED_ZONE
                                                                                            : 0;
}
