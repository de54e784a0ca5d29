/* What BPF and user space say to each other: settings one way, records and counters the other. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include "bpf/abi/process_name.h"
#include "bpf/abi/stack_copy.h"
#include "bpf/abi/weight.h"

enum {
    NAME_SIZE = 16,          /* the kernel's TASK_COMM_LEN */
    MAX_PID = 4 << 20,       /* the kernel's PID_MAX_LIMIT */
    MAX_KERNEL_FRAMES = 127, /* the kernel's default for perf_event_max_stack */
    MAX_CHAIN_FRAMES = MAX_KERNEL_FRAMES,
    MAPPING_EPOCHS = 1024,
    KERNEL_NAME_SIZE = 640, /* KSYM_NAME_LEN, an offset, a size and a module */
};

enum target_kind {
    TARGET_EVERYTHING,
    TARGET_PROCESSES,
    TARGET_THREADS,
    TARGET_CGROUP,
    TARGET_NAMED, /* processes, each until it runs a program of another name */
};

enum thread_kind {
    ANY_THREADS,
    USER_THREADS,
    KERNEL_THREADS,
};

struct cgroup_settings {
    __u32 hierarchy; /* 0 is version 2 */
    __u64 parent_id; /* if not 0, a cgroup that is made there with this name becomes the target */
    char name[FILE_NAME_SIZE];
};

/* Settings live in read-only data, so the verifier drops the branches that they rule out. */
struct target_settings {
    enum target_kind kind;
    __u32 pid_namespace; /* the inode of ours; 0 if it is the first one */
    __u32 command_pid;   /* our own child, which is no target until it has called exec */
    __u32 excluded_pid;  /* our own, or 0 */
    __s32 only_cpu;      /* negative for all */
    __s64 only_uid;      /* the same */
    enum thread_kind only_threads;
    bool follow_children;
    bool maps_everything;
    bool include_idle;
    bool filter_by_cgroup_map;
    bool filter_by_mount_namespace_map;
    struct cgroup_settings cgroup;
    __u32 name_count;
    char names[MAX_TARGET_NAMES][FILE_NAME_SIZE];
};

struct stack_settings {
    bool kernel;
    bool user;
    bool by_frame_pointer;
    __u32 max_frames;
    __u32 max_bytes;   /* of user stack to copy, or of a frame chain */
    __u32 outer_bytes; /* to send beyond those, as outer pages; if 0, no large frames are left out either */
};

struct channel_settings {
    __u32 cpu_workspaces;   /* one for each possible CPU, ... */
    __u32 spare_workspaces; /* ... then these, for programs that are preempted or interrupted */
    __u32 record_offset;    /* these three in a workspace */
    __u32 stacks_offset;
    __u32 trailer_offset;
    __u64 wake_interval;  /* in nanoseconds; if not 0, an event wakes user space unless another just has */
    __u64 wake_threshold; /* a power of two: each time that so many more bytes wait, user space is woken */
};

struct count_settings {
    __u64 seed;     /* random, so that no program can aim at another's keys */
    __u32 buckets;  /* of count slots; a power of two */
    bool by_thread; /* whether these tell events apart, as the process and both names always do */
    bool by_cpu;
    bool timed; /* a slot has no room for times, so what is meant for one is sent, without its stack */
};

struct trailer_settings {
    __u32 runtimes; /* the set that is in use; the verifier skips the walkers of the others */
    bool lines;     /* of their frames */
    bool application_labels;
    bool cgroup_labels;
    bool thread_names; /* the runtimes' own, which go with the application's labels */
};

struct capture_settings {
    struct target_settings target;
    struct stack_settings stack;
    struct channel_settings channel;
    struct count_settings count;
    struct trailer_settings trailer;
};

static inline bool needs_trailer(const volatile struct trailer_settings *trailer)
{
    return trailer->runtimes & RUNTIMES_WITH_SECTIONS || trailer->application_labels ||
           trailer->cgroup_labels;
}

/* The per-CPU perf events that have to be opened again when a CPU comes online. */
enum per_cpu_events {
    SIDEBAND_EVENTS,
    SAMPLING_EVENTS,
    PER_CPU_EVENTS_COUNT,
};

/* Memory that both sides read and write. */
struct target_state {
    __u64 active; /* starts and stops the run on all CPUs at once */
    __u64 woken_at;
    __u64 cgroup_id;
    __u64 has_found; /* a process, by its name or its cgroup */
    __u64 left_out;  /* children that were not followed; with TARGET_NAMED, execs that ended a target */
    __u64 hotplug_since[PER_CPU_EVENTS_COUNT]; /* when a CPU came online; user space clears it */
    /* By pid: goes up as soon as user space learns that the process has mapped a file. */
    __u32 mapping_epochs[MAPPING_EPOCHS];
    struct large_frame_set large_frames[LARGE_FRAME_SETS]; /* user space writes them */
    /* A bit for each pid in our namespace, set if the process is a target or may become one. */
    __u64 followed[MAX_PID / 64];
};

/* Kept per CPU, in the unit of a weight's value. */
enum counter {
    COUNTER_SEEN, /* which is the sum of these: */
    COUNTER_SENT,
    COUNTER_IN_KERNEL,
    COUNTER_FILTERED,
    COUNTER_BUFFER_FULL,
    COUNTER_NO_WORKSPACE,
    COUNTER_TOOL, /* plus an index: those that the tool declares in its sample type */
    MAX_TOOL_COUNTERS = 6,
    COUNTER_COUNT = COUNTER_TOOL + MAX_TOOL_COUNTERS,
};

/* Those of the tools that sample on a timer. */
enum sampling_counter {
    TICKS_SKIPPED_BUSY,
    TICKS_SKIPPED_THROTTLED,
};

enum wait_state {
    NOT_WAITING,
    WAIT_SLEEPING,
    WAIT_UNINTERRUPTIBLE,
    WAIT_PREEMPTED,
    WAIT_STATE_COUNT,
};

/* Who an event happened to. Ids are as our pid namespace sees them. */
struct event_header {
    __u64 time; /* CLOCK_MONOTONIC */
    __u32 pid;
    __u32 tid;
    __u32 cpu;
    enum wait_state state;
    char comm[NAME_SIZE];
    char thread_name[NAME_SIZE];
};

enum user_stack_kind {
    USER_STACK_NONE, /* not wanted; or a kernel thread, inside exec, or past the end of the address space */
    USER_STACK_COPY,
    USER_STACK_CHAIN,
    USER_STACK_32_BIT, /* only the registers are sent */
};

/* Stands in a chain for a word that points nowhere. */
#define NOT_AN_ADDRESS (~0ULL)

/* The kernel's walk by frame pointer. */
struct frame_chain {
    __s32 stack_id; /* of `frames` in the stack map; if negative, they are sent */
    __u32 count;
    __u32 has_gap;       /* a caller is missing, between the frames or beyond the last */
    __u32 is_at_entry;   /* of a probed function, whose caller is accounted for */
    __u64 missed_caller; /* at a function's entry its caller has no frame record yet; 0 if none is missing */
    __u64 addresses[MAX_CHAIN_FRAMES];
    struct bpf_stack_build_id frames[MAX_CHAIN_FRAMES];
};

enum record_type {
    RECORD_EVENT,
    RECORD_EVENT_TO_SAVE, /* user space also saves it, under its owner and state */
    /* Whoever is waking the `owner`, whose wait began at the weight's `min`. */
    RECORD_WAKER,
    RECORD_WAKER_ON_IRQ_STACK,
    RECORD_WAKER_FOR_OTHERS, /* on that stack too, and among packets that the task did not send */
    /* These have no sections. */
    /* The waker of this time ended the wait from `min` to `until`. It is named if it is surely a task. */
    RECORD_WOKEN,
    RECORD_MORE_WEIGHT,         /* for the event that was saved */
    RECORD_MORE_WEIGHT_RENAMED, /* the same, but under this header's thread name */
    RECORD_SLOT_WEIGHT,         /* for the count slot whose number is `owner`; it holds a ref on that */
    RECORD_THREAD_ENDED,        /* its saved events get no more */
    RECORD_OUTER_PAGE,          /* not an event_record, but the following */
};

struct outer_page {
    enum record_type type;
    __u32 is_readable;
    __u64 id; /* the `outer_id` of a stack_copy that is yet to come */
    __u64 address;
    __u8 bytes[ARCH_PAGE_SIZE];
};

/* What every other record in the ring buffer starts with. Sections follow. */
struct event_record {
    enum record_type type;
    struct event_header header;
    struct weight weight;
    __u64 owner; /* of a saved event: stands for the thread, whose id may change at an exec */
};

struct stack_section {
    struct section_header section;
    /* See count_tables.h. Both are 0 unless the tool counts in the kernel. */
    __u64 space_key;   /* stands for the address space */
    __u64 key;         /* all that tells events apart, but for the frames that are yet to be unwound */
    __s32 kernel_size; /* in bytes, or a negative errno */
    enum user_stack_kind user_kind;
    __u16 is_on_kernel_lock;  /* of another task, whose stack does not show that */
    __u16 starts_with_probed; /* kernel[0] is the function that has an fentry or fexit, and no frame */
    __u32 is_unsampled;       /* it is empty, and stands for running time that no sample has hit */
    __u64 kernel[MAX_KERNEL_FRAMES];
    struct stack_copy user;
    __u8 stack_bytes[]; /* `user.size` of them: those of the stack, or a frame chain */
};

/*
 * A record is far too large for BPF's own stack, so it is built in a workspace: a word that is 0 while it
 * is free and else its number plus 1, the tool's variables, the event_record, the tool's section, the stack
 * section, and last this. The sections of runtimes and labels are built here, and copied to the end of the
 * record if that is sent.
 */
struct trailer {
    __u64 size;
    __u64 section_start; /* of the one that is being built */
    __u64 key;           /* while it is being hashed */
    struct runtime_findings runtimes;
    union runtime_scratch scratch;
    __u32 labels; /* so far */
    __u32 is_urgent;
    /* With room for the largest chunk beyond the capacity, which the verifier demands. */
    __u8 bytes[TRAILER_CAPACITY + sizeof(struct chunk) + MAX_CHUNK_SIZE + sizeof(__u64)];
};
