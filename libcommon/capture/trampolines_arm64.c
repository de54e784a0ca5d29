#include "capture/probe_links.h"

/* They are single breakpoints. */
struct error *trampolines_check(struct plan *plan, int proc, const struct pid_list *scoped_pids)
{
    (void)plan;
    (void)proc;
    (void)scoped_pids;
    return NULL;
}
