#include "unwind/conventions.h"

#include <string.h>
#include <sys/syscall.h>

enum {
    INSTRUCTION_SIZE = 4,
};

#define SYSTEM_CALL 0xd4000001U /* svc #0 */

static const struct restore return_address = {REGISTER_PC, {.base = REGISTER_LR}};

const struct rule frameless_rule = {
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

/* gcc bases the CFA on SP even with a frame pointer, so this looks for x29 and x30 saved as a pair. */
bool keeps_frame_pointer(const struct rule *rule)
{
    const struct formula *fp = rule_restore(rule, REGISTER_FP), *pc = rule_restore(rule, REGISTER_PC);

    return fp && pc && fp->load && pc->load && fp->base == pc->base && fp->base != BASE_EXPRESSION &&
           (uint64_t)pc->offset - (uint64_t)fp->offset == sizeof(uint64_t);
}

/* stp x29, x30 to the stack; add x29, sp, #N; and perhaps sub sp, sp, #SIZE */
bool last_prologue_sets_frame_pointer(struct decoder *decoder, struct bytes code, int64_t *record_offset)
{
    struct instruction first, second = {0}, third = {0};

    for (size_t at = code.size; at >= INSTRUCTION_SIZE; third = second, second = first) {
        at -= INSTRUCTION_SIZE;
        if (!decoder_decode(decoder, (struct bytes){code.data + at, INSTRUCTION_SIZE}, 0, &first))
            return false;
        if (first.kind == INSTRUCTION_STORE && first.reg == REGISTER_FP && first.second_reg == REGISTER_LR) {
            *record_offset = second.operand - (third.kind == INSTRUCTION_ADD_TO_SP ? third.operand : 0);
            return second.kind == INSTRUCTION_FP_FROM_SP && second.operand == first.offset - first.operand;
        }
    }
    return false;
}

bool is_signal_return(const struct object *program, uint64_t elf_address)
{
    static const uint32_t stub[] = {0xd2801168, SYSTEM_CALL}; /* mov x8, #SYS_rt_sigreturn */
    uint32_t code[ARRAY_SIZE(stub)];

    for (size_t into = 0; into <= sizeof(stub); into += INSTRUCTION_SIZE)
        if (object_read(program, elf_address - into, code, sizeof(code)) == sizeof(code) &&
            !memcmp(code, stub, sizeof(code)))
            return true;
    return false;
}

/* Returns the instruction `distance` instructions away; 0, which is no valid one, if it cannot be read. */
static uint32_t instruction_at(const struct object *program, uint64_t elf_address, int64_t distance)
{
    uint32_t word;

    elf_address += (uint64_t)(distance * INSTRUCTION_SIZE);
    if (elf_address % INSTRUCTION_SIZE ||
        object_read(program, elf_address, &word, sizeof(word)) != sizeof(word))
        return 0;
    return word;
}

static bool is_hint(uint32_t word)
{
    return (word & 0xfffff01f) == 0xd503201f;
}

/* glibc's __startcontext is a bti or a nop; mov x0, x19; cbnz x0, setcontext. */
bool ends_coroutine(const struct object *program, uint64_t elf_address)
{
    return is_hint(instruction_at(program, elf_address, 0)) &&
           instruction_at(program, elf_address, 1) == 0xaa1303e0 &&
           (instruction_at(program, elf_address, 2) & 0xff00001f) == 0xb5000000;
}

static bool is_direct_call(uint32_t word)
{
    return word >> 26 == 0x25; /* bl */
}

bool direct_call_target(const struct object *program, uint64_t elf_address, uint64_t *target)
{
    const uint32_t word = instruction_at(program, elf_address, -1);

    *target = elf_address - INSTRUCTION_SIZE + (uint64_t)a64_branch_offset(word);
    return is_direct_call(word);
}

/* Whether the instruction is one of the `count` that follow `first`, of which `last` is the last. */
static bool is_between(const struct object *program, uint64_t elf_address, uint32_t first, int64_t count,
                       uint32_t last)
{
    for (int64_t back = 1; back <= count; back++)
        if (instruction_at(program, elf_address, -back) == first &&
            instruction_at(program, elf_address, count - back) == last)
            return true;
    return false;
}

/* From stp x16, x30, [sp, #-16]! to br x17. */
static bool is_in_plt_header(const struct object *program, uint64_t elf_address)
{
    return is_between(program, elf_address, 0xa9bf7bf0, 4, 0xd61f0220);
}

/* glibc's _dl_runtime_resolve starts with a bti or a nop, and then stp x8, x9, [sp, #-208]! */
static bool starts_dl_runtime_resolve(const struct object *program, uint64_t elf_address)
{
    return is_hint(instruction_at(program, elf_address, 0)) &&
           instruction_at(program, elf_address, 1) == 0xa9b327e8;
}

/* Go's systemstack pops its frame without its pcsp table saying so: from ldr x30, [sp], #16 to br x3. */
static bool is_in_go_tail_call(const struct object *program, uint64_t elf_address)
{
    return is_between(program, elf_address, 0xf84107fe, 2, 0xd61f0060);
}

const struct rule *corrected_rule(const struct object *program, uint64_t elf_address)
{
    static const struct rule after_plt_push = {
        .cfa = {.base = REGISTER_SP, .offset = 16}, .restore_count = 1, .restores = &return_address};

    if (is_in_plt_header(program, elf_address) || starts_dl_runtime_resolve(program, elf_address))
        return &after_plt_push;
    return is_in_go_tail_call(program, elf_address) ? &frameless_rule : NULL;
}

bool may_start_thread(const struct object *program, uint64_t elf_address)
{
    static const uint32_t compare = 0xf100001f; /* cmp x0, #0 */
    const uint32_t word = instruction_at(program, elf_address, 0),
                   before = instruction_at(program, elf_address, -1);

    if (before == compare)
        return instruction_at(program, elf_address, -2) == SYSTEM_CALL;
    return before == SYSTEM_CALL && (word == compare || (word & 0x7f00001f) == 0x34000000); /* cbz x0 */
}

/* A fork is a clone that keeps its stack, and its callers. */
bool is_new_thread(const struct registers *registers)
{
    const __u64 *value = registers->value;

    return !value[REGISTER_X0] &&
           (value[REGISTER_X8] == SYS_clone3 ||
            (value[REGISTER_X8] == SYS_clone && value[REGISTER_CLONE_STACK] == value[REGISTER_SP]));
}

/* On arm64 every uprobe is a breakpoint, and BPF has already moved the PC out of the [uprobes] page. */
bool kernel_code_rule(const struct frame *frame, struct rule *rule)
{
    (void)frame;
    (void)rule;
    return false;
}

uint64_t stack_taken_after_probed_nop(const struct frame *frame)
{
    (void)frame;
    return 0;
}

uint64_t stack_taken_in_probed_nop(const struct frame *frame, struct stack_memory memory, uint64_t sp)
{
    (void)frame;
    (void)memory;
    (void)sp;
    return 0;
}
