/* What user space tells BPF about each probe site, and what `trace` sends back. */
#pragma once

#include "bpf/abi/bytecode.h"
#include "bpf/abi/records.h"

enum site_role {
    ROLE_EVENT,
    ROLE_SAVE_ENTRY, /* no event: leaves values for the return probe numbered `pair` */
    ROLE_EVENT_WITH_ENTRY,
};

/* An attach cookie holds the site's number, and above it the pid that the uprobe is scoped to, or 0. */
#define COOKIE_PID_SHIFT 32

struct probe_site {
    enum site_role role;
    __u32 pair;
    __u32 first_instruction;
    __u32 instruction_count;
    bool is_entry; /* on a function's first instruction, or at least before it has pushed anything */
    bool is_return;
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
