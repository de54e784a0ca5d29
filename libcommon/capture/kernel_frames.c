#include "capture/kernel_frames.h"

#include <bpf/bpf.h>
#include <fnmatch.h>

#define TRAMPOLINE "bpf_trampoline_[0-9]*"
#define FENTRY_CALL_END 12 /* bytes into a function, at most */

static const char *ask_kernel(void *context, uint64_t address)
{
    struct kernel_name_service *service = context;
    struct bpf_test_run_opts run = {.sz = sizeof(run), .ctx_in = &address, .ctx_size_in = sizeof(address)};

    if (bpf_prog_test_run_opts(service->program, &run) || run.retval ||
        bpf_map_lookup_elem(service->map, &(uint32_t){0}, service->text))
        return "";
    return service->text;
}

struct kernel_namer kernel_namer_for(const struct bpf_object *bpf, struct kernel_name_service *service)
{
    service->program = bpf_program__fd(bpf_object__find_program_by_name(bpf, "name_kernel_address"));
    service->map = bpf_object__find_map_fd_by_name(bpf, "kernel_name");
    return (struct kernel_namer){.name = ask_kernel, .context = service};
}

/* The tracer's frames are recognized by name, since how many there are depends on the kernel and on who else
 * is tracing. */
static bool is_tracer(const struct named_frame *named)
{
    static const char *const patterns[] = {
        "bpf_prog_????????????????_*",
        TRAMPOLINE,
        "bpf_trace_run*",
        "*bpf_get_stack*",
        "__bpf_trace_*",
        "__traceiter_*",
        "perf_trace_*",
        "perf_syscall_*",
        "trace_syscall_e*",
        "perf_call_bpf_*",
        "trace_call_bpf",
        "*bpf_get_task_stack*",
        "get_callchain_entry_for_task",
    };

    for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
        if (!fnmatch(patterns[i], named->physical.name, 0))
            return true;
    return !named->is_named; /* generated code, unless net.core.bpf_jit_kallsyms is set */
}

static struct error *name_at(struct symbolizer *symbolizer, const struct stack *stack, size_t index,
                             const struct named_frame **named)
{
    uint32_t id;

    TRY(symbolizer_intern(symbolizer, &stack->frames.items[index], &id));
    return symbolizer_name(symbolizer, id, named);
}

static void drop(struct stack *stack, size_t index, size_t count)
{
    struct frame *first = &stack->frames.items[index];

    stack->frames.count -= count;
    stack->kernel_count -= count;
    memmove(first, first + count, (stack->frames.count - index) * sizeof(*first));
}

/* While an fexit is pending, the function has called a trampoline, which has called the rest of the
 * function. */
static struct error *drop_pending_exits(struct symbolizer *symbolizer, struct stack *stack)
{
    for (size_t i = 1; i + 1 < stack->kernel_count; i++) {
        const struct named_frame *inner, *middle, *outer;

        TRY(name_at(symbolizer, stack, i, &middle));
        if (middle->is_named && fnmatch(TRAMPOLINE, middle->physical.name, 0) != 0)
            continue;
        TRY(name_at(symbolizer, stack, i - 1, &inner));
        TRY(name_at(symbolizer, stack, i + 1, &outer));
        if (!strcmp(inner->physical.name, outer->physical.name))
            drop(stack, i, 2);
        else if (middle->is_named) /* the function has left by a jump */
            drop(stack, i, 1);
    }
    return NULL;
}

struct error *drop_tracer_frames(struct symbolizer *symbolizer, bool starts_with_probed, struct stack *stack)
{
    const size_t first = starts_with_probed;
    const struct frame *frames = stack->frames.items;

    while (stack->kernel_count > first + 1) {
        const struct named_frame *innermost;

        TRY(name_at(symbolizer, stack, first, &innermost));
        if (!is_tracer(innermost))
            break;
        drop(stack, first, 1);
    }
    /* Where the function has called its trampoline, it has a true frame. */
    if (starts_with_probed && stack->kernel_count > 1 &&
        frames[1].address - frames[0].address <= FENTRY_CALL_END)
        drop(stack, 0, 1);
    return drop_pending_exits(symbolizer, stack);
}
