/* The user-space half of bpf/probes.h: puts a plan's probes in place, and takes them away. */
#pragma once

#include <bpf/libbpf.h>

#include "base/map.h"
#include "probe/plan.h"

/* All zeros is an empty set. */
struct probe_links {
    const struct bpf_object_skeleton *skeleton;
    VECTOR(int) fds;
    VECTOR(int) kretprobes; /* some of those */
    VECTOR(int) twins;      /* copies of the tracepoints' program */
    struct bpf_program *uprobe;
    bool by_many_uprobes;
    struct map refused; /* the set of sites that a pattern matched and the kernel would not take */
};

/* Before `bpf` is loaded: picks the programs that the plan needs, and sizes its tables. A run `is_plain` if
 * it wants neither stacks nor labels. */
struct error *probe_links_configure(struct probe_links *links, const struct plan *plan,
                                    struct bpf_object *bpf, bool is_plain);

/*
 * After it is loaded. Uprobes are confined to `pids`, if there are any; that spares other processes the trap,
 * but does not follow a fork.
 */
struct error *probe_links_attach(struct probe_links *links, const struct plan *plan,
                                 const struct bpf_object_skeleton *skeleton, const struct pid_list *pids);

/* Counts the hits that the kernel says it kept from us. Nothing tells whose they were. */
uint64_t probe_links_skipped(const struct probe_links *links);

void probe_links_deinit(struct probe_links *links);
