/* What user space tells BPF about each probe site, and what `trace` sends back. */
#pragma once

#include "bpf/abi/bytecode.h"
#include "bpf/abi/records.h"

enum site_role {
    ROLE_EVENT,
    ROLE_SAVE_ENTRY, /* no event: leaves values for the return probe numbered `pair` */
    ROLE_EVENT_WITH_ENTRY,
    ROLE_TAIL_CALL, /* no event: is only a tail jump, or the target of one */
};

/* An attach cookie holds the site's number, and above it the pid that the uprobe is scoped to, or 0. */
#define COOKIE_PID_SHIFT 32

/* How far a uprobe is from the entry that it stands for: see probe/sites/emulation.h. */
struct probe_move {
    __u16 skipped; /* bytes of code */
    __u16 lowered; /* bytes by which that has moved the stack pointer down */
};

/* What a hit has cost its thread before any program runs. */
enum trap_kind {
    TRAP_SHARED, /* nothing: it is counted with another probe at the same place */
    TRAP_KERNEL_HOOK,
    TRAP_EMULATED,
    TRAP_STEPPED,
    TRAP_RETURN,
    TRAP_EMULATED_AND_RETURN,
    TRAP_STEPPED_AND_RETURN,
    TRAP_KIND_COUNT,
};

/* A prime, so that probes that fire in turn are all timed. */
#define HITS_PER_TIMED_HIT 61

/* One CPU's hits in targets, whatever became of them. */
struct probe_usage {
    __u64 hits[TRAP_KIND_COUNT];
    __u64 all_hits;
    __u64 sampled_time; /* that our programs took for the timed hits, in nanoseconds */
    __u64 timed_since;  /* 0 unless the current hit is timed */
};

struct probe_site {
    enum site_role role;
    __u32 pair;
    __u32 first_instruction;
    __u32 instruction_count;
    enum trap_kind trap;
    struct probe_move move;
    bool is_entry; /* on a function's first instruction, or at least before it has pushed anything */
    bool is_return;
    bool has_exits;     /* the function's end is seen at its return instructions, which are not `is_return` */
    bool has_goroutine; /* in a register */
    bool is_tail_jump;
    bool is_tail_target;
    bool is_unnested; /* the pair's sites are in any frames of one thread or goroutine */
};

/* Ways in which the kernel keeps events from a probe without counting them. */
enum blind_spot {
    BLIND_TO_COMPAT_SYSCALL,
    BLIND_TO_DEEP_RETURN,
    BLIND_SPOT_COUNT,
};

/* The verifier, which is most of the time that it takes to start, skips what these rule out. */
struct probe_settings {
    __u64 opcodes;          /* a bit for each that the programs have */
    __u32 has_entries;      /* some site's role is not ROLE_EVENT */
    __u32 string_slot_size; /* of one string, with its NUL */
    __u32 string_count;
};

/* The counters of the sample type of tools with probes. */
enum probe_counter {
    HITS_SKIPPED,
    EVENTS_WITH_FAULTS,
};

/* The tool section of `trace`. Followed by the string slots. */
struct probe_section {
    struct section_header section;
    __u64 site;
    struct vm_output output;
};

/* The start of a workspace in `trace`. */
struct probe_workspace {
    __u64 busy;
    struct vm_state vm;
    struct event_record record;
    struct probe_section probe;
    char string_slots[];
};
