#include "unwind/kernel_code.h"

#include "unwind/conventions.h"

/*
 * [uprobes-trampoline] is: push rcx; push r11; push rax; mov; syscall; pop rax; pop r11; pop rcx; ret.
 * By the offset of each of those, the words that are on the stack, with the return address.
 */
static const uint8_t words_in_trampoline[] = {
    [0] = 1, [1] = 2, [3] = 3, [4] = 4, [11] = 4, [13] = 4, [14] = 3, [16] = 2, [17] = 1,
};

static uint64_t frame_size(const struct frame *frame)
{
    const uint64_t offset = frame->offset;

    switch (frame->module->special) {
    case SPECIAL_VSYSCALL: /* a call there faults at once, and the kernel does the rest */
        return sizeof(uint64_t);
    case SPECIAL_UPROBES: /* BPF takes a thread out, unless the kernel has put its return on the stack */
        return offset <= ARCH_TRAMPOLINE_END ? arch_pushed_by_trampoline(offset) : 0;
    case SPECIAL_UPROBES_TRAMPOLINE:
        return offset < ARRAY_SIZE(words_in_trampoline) ? words_in_trampoline[offset] * sizeof(uint64_t) : 0;
    default:
        return 0;
    }
}

bool kernel_code_rule(const struct frame *frame, struct rule *rule)
{
    *rule = bare_function_rule;
    rule->cfa.offset = (int64_t)frame_size(frame);
    return rule->cfa.offset;
}

/* Some kernels make a call of a 5-byte nop. Later ones want 10 bytes, to step over the red zone first. */
uint64_t stack_taken_by_probed_nop(const struct frame *frame, bool at_end)
{
    static const uint8_t after_prefixes[] = {0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0};
    const struct object *program = frame->module ? frame->module->object : NULL;
    uint8_t nop[10];
    uint64_t start;

    if (!program || !object_elf_address(program, frame->offset - sizeof(nop) / (at_end ? 1 : 2), &start) ||
        object_read(program, start, nop, sizeof(nop)) != sizeof(nop))
        return 0;
    return nop[0] == 0x66 && !memcmp(nop + 2, after_prefixes, sizeof(after_prefixes)) ? ARCH_RED_ZONE : 0;
}
