#include "unwind/kernel_code.h"

/* Probes are breakpoints here, and BPF takes a thread out of their page. */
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
