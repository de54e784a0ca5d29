#include "capture/tracer_frames.h"

#include <fnmatch.h>

/* They are told by name, since how many there are depends on the kernel and on who else is tracing. */
static bool is_tracer(const struct named_frame *named)
{
    static const char *const patterns[] = {
        "bpf_prog_????????????????_*",
        "bpf_trampoline_[0-9]*",
        "bpf_trace_run*",
        "*bpf_get_stack*",
        "__bpf_trace_*",
        "__traceiter_*",
        "perf_trace_*",
        "perf_syscall_*",
    };

    for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
        if (!fnmatch(patterns[i], named->physical.name, 0))
            return true;
    return !named->is_named; /* generated code, unless net.core.bpf_jit_kallsyms is set */
}

struct error *drop_tracer_frames(struct symbolizer *symbolizer, struct stack *stack)
{
    size_t count = 0;

    for (; count + 1 < stack->kernel_count; count++) {
        const struct named_frame *named;
        uint32_t id;

        TRY(symbolizer_intern(symbolizer, &stack->frames.items[count], &id));
        TRY(symbolizer_name(symbolizer, id, &named));
        if (!is_tracer(named))
            break;
    }
    VECTOR_REMOVE_FIRST(&stack->frames, count);
    stack->kernel_count -= count;
    return NULL;
}
