/* On each hit of a probe, sends the stacks that led to it. */
#define UPROBE_MAY_SLEEP 0
#include "bpf/probes.h"

static __always_inline void on_probe(const struct hit *hit, struct stack_source source)
{
    send_stacks(source, hit->task);
}
