#include "capture/probe_links.h"

/* On arm64 the kernel's uprobe trampolines are single breakpoints, which are harmless. */
struct error *trampolines_check(struct plan *plan, int proc, const struct pid_list *scoped_pids)
{
    (void)plan;
    (void)proc;
    (void)scoped_pids;
    return NULL;
}
