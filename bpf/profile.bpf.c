/* Samples, each with a copy of the user stack or, for --unwind fp, with the frame-pointer chain. */
#include "bpf/lib/sampling.h"

/* For the usual run. Half of the verifier's time goes with a program's length, dead code included. */
SEC("perf_event")
int on_plain_sample(void *context)
{
    return on_tick((struct stack_source){.context = context, .is_plain = true});
}
