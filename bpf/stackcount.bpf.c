/* On each hit of a probe, counts the stacks that led to it. */
#define UPROBE_MAY_SLEEP 0
#include "bpf/lib/counts.h"
#include "bpf/probe/probes.h"

static __always_inline void on_probe(const struct hit *hit, struct stack_source source)
{
    count_stacks(source, begin_record(source, hit->task), hit->task,
                 &(struct weighed_event){.weight = ONE_EVENT});
}
