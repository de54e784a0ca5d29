/* The user-space half of bpf/probe/probes.h: attaches and detaches a plan's probes. */
#pragma once

#include <bpf/libbpf.h>

#include "base/map.h"
#include "capture/perf_event.h"
#include "probe/plan.h"

NAMED_VECTOR(descriptors, int);

/* The uprobes of one process. The kernel finds its memory through one thread, and loses it with that. */
struct process_uprobes {
    uint32_t pid;
    uint32_t tid;     /* that thread; 0 once the process has ended */
    bool is_orphaned; /* the links no longer run, and no warning has said so yet */
    struct descriptors links;
    struct descriptors breakpoints; /* a uprobe_multi link can be scoped to the main thread only */
    struct exit_watch watch;        /* for the exit of `tid`, unless the links report it */
};

/* All zeros is an empty set. */
struct probe_links {
    const struct plan *plan;
    const struct bpf_object_skeleton *skeleton;
    int proc;
    struct descriptors fds;
    struct descriptors kretprobes;     /* those of `fds` that are kretprobes */
    struct descriptors program_copies; /* copies of the tracepoints' program */
    struct descriptors trials;         /* probes on our own code, which overhead.c has timed */
    VECTOR(struct process_uprobes) processes;
    struct bpf_program *uprobe;
    bool uses_uprobe_multi;
    bool defers;        /* the sites with a shadowed semaphore wait for probe_links_attach_deferred() */
    struct map refused; /* the set of sites that a pattern matched and the kernel would not take */
    bool has_blind_spot[BLIND_SPOT_COUNT]; /* possible, and not yet warned of */
};

/* Before `bpf` is loaded: picks the programs that the plan needs, and sizes its maps. A run `is_plain` if
 * it wants neither stacks nor labels. */
struct error *probe_links_configure(struct probe_links *links, const struct plan *plan,
                                    struct bpf_object *bpf, bool is_plain);

/*
 * After it is loaded. Uprobes are scoped to `pids`, if there are any; that spares other processes the trap,
 * but does not follow a fork.
 */
struct error *probe_links_attach(struct probe_links *links, const struct bpf_object_skeleton *skeleton,
                                 int proc, const struct pid_list *pids);
struct error *probe_links_attach_deferred(struct probe_links *links);

/* Keeps pid-scoped uprobes working as threads come and go, and warns of calls that may have been missed. */
struct error *probe_links_poll(struct probe_links *links, struct text *warnings);

/* Counts the hits for which the kernel did not run our programs, in any process. */
uint64_t probe_links_skipped(const struct probe_links *links);

/* Takes the probes away, so that targets stop paying for them while the report is made. */
void probe_links_detach(struct probe_links *links);

void probe_links_deinit(struct probe_links *links);

/*
 * The kernel runs some uprobes through a trampoline in the process. Refuses a plan for which that could kill
 * or corrupt a process, or adds to its warnings. No `scoped_pids` means every process that maps the file.
 */
struct error *trampolines_check(struct plan *plan, int proc, const struct pid_list *scoped_pids);

/* The rest is between probe_links.c and uprobe_links.c. */

/* Adds the link `fd` to `kept`. If `fd` is negative, errno says why, and that may or may not be an error. */
struct error *probe_links_keep(struct probe_links *links, const struct attachment *site, int fd,
                               struct descriptors *kept);
void descriptors_deinit(struct descriptors *fds);
struct error *uprobe_links_attach(struct probe_links *links, const struct pid_list *pids);
struct error *uprobe_links_poll(struct probe_links *links, struct process_uprobes *process,
                                struct text *warnings);
