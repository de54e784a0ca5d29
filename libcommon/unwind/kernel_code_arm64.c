#include "unwind/kernel_code.h"

/* Probes are breakpoints here, and BPF takes a thread out of their page. */
bool kernel_code_rule(const struct frame *frame, struct rule *rule)
{
    (void)frame;
    (void)rule;
    return false;
}

uint64_t stack_taken_by_probed_nop(const struct frame *frame, bool at_end)
{
    (void)frame;
    (void)at_end;
    return 0;
}
