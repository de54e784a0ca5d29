/* Samples, each with a copy of the user stack or, for --unwind fp, with the frame-pointer chain. */
#include "bpf/lib/sampling.h"

/* For the usual run. Half of the verifier's time goes with a program's length, dead code included. */
SEC("perf_event")
int on_plain_sample(void *context)
{
    return on_tick((struct stack_source){.context = context, .is_plain = true});
}

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} successor SEC(".maps");

/* The same without the runtimes' walkers, which are most of the verifier's work. If a target turns out to
 * need one, user space loads on_plain_sample() as the successor. */
SEC("perf_event")
int on_native_sample(void *context)
{
    bpf_tail_call(context, &successor, 0);
    return on_tick((struct stack_source){.context = context, .is_plain = true, .is_native = true});
}
