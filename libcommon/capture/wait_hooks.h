/* The user-space half of bpf/sched/wait_programs.h: hooks the scheduler, and iterates over the threads that
 * stay off-CPU. */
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
    struct bpf_link *resume_link;
    VECTOR(struct bpf_link *) links;
    struct bpf_link *sweep;
};

/* Before `bpf` is loaded: picks the programs that this kernel can run, and finishes `settings` to match. */
struct error *wait_hooks_configure(struct wait_hooks *hooks, struct bpf_object *bpf,
                                   struct wait_settings *settings);

/* In its place, for a run that times no waits. */
void wait_hooks_omit(struct bpf_object *bpf);

struct error *wait_hooks_attach(struct wait_hooks *hooks, const struct bpf_object *bpf);
void wait_hooks_deinit(struct wait_hooks *hooks);

/* In place of those two, for an object that has only the programs on_resume and on_finish_switch in common.
 */
struct error *wait_hooks_configure_resume(struct wait_hooks *hooks, struct bpf_object *bpf, bool is_wanted);
struct error *wait_hooks_attach_resume(struct wait_hooks *hooks, const struct bpf_object *bpf);

/* Says where stacks are taken. */
const char *wait_hooks_describe(const struct wait_hooks *hooks);

/* Runs a task iterator that writes a byte for each target, as the hooks' `sweep` does, and hands over the
 * samples that it gives. */
struct error *sweep_tasks(const struct bpf_link *iterator, struct capture *capture);
