/* The user-space half of bpf/offcputime.bpf.c: hooks the scheduler, and iterates over the threads that stay
 * off-CPU. */
#pragma once

#include "bpf/abi/wait_settings.h"
#include "capture/capture.h"

/* How a thread's resuming is hooked, best first. */
enum resume_hook {
    RESUME_BY_TRACEPOINT,
    RESUME_BY_KPROBE,
    RESUME_NOT_HOOKED,
};

/* All zeros may be deinitialized. */
struct wait_hooks {
    enum resume_hook resume;
    char *switch_function; /* for the kprobe */
    VECTOR(struct bpf_link *) links;
    struct bpf_link *sweep;
};

/* Before `bpf` is loaded: picks the programs that this kernel can run, and finishes `settings` to match. */
struct error *wait_hooks_configure(struct wait_hooks *hooks, struct bpf_object *bpf,
                                   struct wait_settings *settings);

struct error *wait_hooks_attach(struct wait_hooks *hooks, const struct bpf_object *bpf);
void wait_hooks_deinit(struct wait_hooks *hooks);

/* Says where stacks are taken. */
const char *wait_hooks_describe(const struct wait_hooks *hooks);

/* Runs bpf/sched/wait_sweep.h over the targets, and hands over the samples that it gives. */
struct error *wait_hooks_sweep(const struct wait_hooks *hooks, struct capture *capture);
