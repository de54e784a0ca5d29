/*
 * The kernel's ways to hook a BPF program to a place. Each returns a link's descriptor, or a negative number
 * and errno. Nothing is written to tracefs, so no hook outlives us, however we end.
 */
#pragma once

#include <bpf/libbpf.h>

#include "probe/sites/attachment.h"

/* The attach type of a program that hook_uprobe_multi() is to take. Debian 12's headers lack it. */
#define ATTACH_TYPE_UPROBE_MULTI ((enum bpf_attach_type)48)

/* For a uprobe, a kprobe or a tracepoint. A `tid` that is not 0 scopes a uprobe to that thread's process, for
 * as long as the thread lives. */
int hook_through_perf(int program, const struct attachment *site, uint32_t tid, uint64_t cookie);

/* Runs no program, and returns a perf event: keeps a uprobe's breakpoint in the memory of a thread. */
int hook_breakpoint(int file, uint64_t file_offset, uint64_t semaphore_file_offset, uint32_t tid);

/* Whether the kernel has uprobe_multi links, which close all their probes at once and not in 100 ms each. */
bool hook_has_uprobe_multi(void);

/* `numbers` are indexes into `sites`, and the cookies. Those sites share a file, and `is_return`. */
int hook_uprobe_multi(int program, const struct attachment *sites, const uint64_t *numbers, size_t count,
                      uint32_t pid);

/* Returns the current id of the thread that a uprobe_multi link is scoped to. 0 if that thread is gone, and
 * before Linux 6.8. */
uint32_t hook_uprobe_multi_pid(int link);

/*
 * Returns the descriptor of one more copy of the program `name`, with the same maps. `function` is the kernel
 * function that an fentry or fexit program is for; else NULL.
 */
int hook_load_copy(const struct bpf_object_skeleton *skeleton, const char *name, const char *function);

/* fentry and fexit programs are loaded for one function, so this loads a copy. */
int hook_through_trampoline(const struct bpf_object_skeleton *skeleton, const struct attachment *site,
                            uint64_t cookie);

/* Hits for which the kernel did not run the program. A count that it does not report is 0. */
struct hook_misses {
    uint32_t program_id;
    uint64_t of_program; /* over all of its links */
    uint64_t of_link;
    bool knows_link; /* since Linux 6.7, for a kprobe */
};

struct hook_misses hook_misses(int link);

/* Returns a kretprobe's missed count where its link does not report that. `program` is a copy of the one in
 * bpf/probe/dropped_returns.h. */
uint64_t hook_dropped_returns(int program, int link);
