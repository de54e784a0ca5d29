/* Who is traced. This is the user-space half of bpf/lib/targets.h. */
#pragma once

#include <bpf/libbpf.h>

#include "base/text.h"
#include "capture/process_search.h"
#include "process/perf_record.h"

/* What the user asked for: at most one of the first seven. None is the whole system. */
struct target_spec {
    struct pid_list pids;
    struct pid_list tids;
    struct name_list names;
    const char *cgroup;
    const char *unit;
    const char *container;
    char *const *command;
    enum thread_kind only_threads;
    bool follow;          /* future descendants */
    bool tree;            /* and present ones */
    bool spares_children; /* of a command, unless `follow` is set */
    bool maps_everything; /* the mappings of all processes are tracked, targets or not */
    bool include_idle;
    bool exclude_self;
    int32_t only_cpu;       /* negative for all */
    int64_t only_uid;       /* the same */
    const char *cgroup_map; /* pinned maps that narrow any of those */
    const char *mount_namespace_map;
};

struct target;

/* Checks that the targets exist. `command_pid` is the prepared command's, or 0. `spec` must outlive the
 * result. */
struct error *target_open(const struct target_spec *spec, uint32_t command_pid, struct target **result);
void target_free(struct target *target);
DEFINE_AUTO(target)

/* Before `bpf` is loaded. */
struct error *target_configure(const struct target *target, struct bpf_object *bpf,
                               struct target_settings *settings);

/* After it is loaded: attaches the programs that follow forks, and marks the targets. */
struct error *target_attach(struct target *target, struct bpf_object *bpf);

/* BPF takes events only while this is set. */
void target_set_active(struct target *target, bool active);

/* Whether we keep track of this process, if it is still running. */
bool target_follows(const struct target *target, uint32_t pid);

/* Whether we keep track of the process that a record is about. Must be shown them all, in order. */
bool target_wants_record(const struct target *target, const struct perf_record *record);
void target_note_lost_records(const struct target *target);

/* Tells BPF that an address in this process may mean something new. Thread-safe. */
void target_note_mapping(const struct target *target, uint32_t pid);

/* Appends the processes that are targets already, and so have mappings that no event will tell of. */
struct error *target_list_running(const struct target *target, struct pid_list *pids);

/* Appends the processes that the user named, each once: by pid, thread, name, ancestor or cgroup. */
struct error *target_list_named(const struct target *target, struct pid_list *pids);

/* Whether there will never be targets besides those. */
bool target_is_fixed(const struct target *target);

/* Returns how many processes the run may need the mappings of at one time; MAX_PID if there is no telling. */
size_t target_most_processes(const struct target *target);

bool target_is_everything(const struct target *target);

/* Returns cgroup_directory() if the target is a cgroup; else -1. */
int target_cgroup_directory(const struct target *target);

/* Appends what a name turned out to stand for, if it was not a pid or a path. */
void target_describe_found(const struct target *target, struct text *line);

/* Appends why there may have been no events, if that can be told. */
void target_explain_silence(const struct target *target, struct text *line);

/* Returns a descriptor for /proc, which the target owns. */
int target_proc(const struct target *target);

/* Returns a descriptor that becomes readable when it is worth asking target_has_ended(); or -1. */
int target_exit_fd(const struct target *target);
bool target_has_ended(struct target *target);

/* Whether a CPU has come online since the last target_take_new_cpu() for `kind`. */
bool target_has_new_cpu(const struct target *target, enum per_cpu_events kind);

/* Returns when the first such CPU came online, or 0. It ran no task before then. */
uint64_t target_take_new_cpu(const struct target *target, enum per_cpu_events kind);

/* The LARGE_FRAME_SETS that BPF reads; valid once the target is attached. */
struct large_frame_set *target_large_frames(const struct target *target);
