/*
 * Rules for Go code, from the frame sizes in its function table.
 *
 * Go's .debug_frame is made from the same sizes, but is often stripped, and does not say which of the
 * runtime's functions start a stack or move to another. Here those are known by name, and given a role.
 */
#pragma once

#include "runtimes/go/pclntab.h"
#include "unwind/rule.h"

enum go_role {
    GO_ORDINARY,  /* or not Go at all */
    GO_INJECTED,  /* a signal handler made it look called, so its "return address" follows no call */
    GO_FORGING,   /* is part way through making one look called */
    GO_SCHEDULER, /* the thread has let go of the goroutine that brought it here */
    GO_MOVES_SP,  /* borrows or aligns a stack, as a call to the vDSO does */
    GO_CLONE,     /* returns in one thread, and is the root of another */
    GO_GOGO,      /* jumps into a goroutine */
    GO_MCALL,     /* leaves a goroutine for good */
    GO_MORESTACK, /* these three go from a goroutine's stack to the thread's, ... */
    GO_SYSTEMSTACK,
    GO_ASMCGOCALL,
    GO_CGOCALLBACK, /* ... and this one goes back */
};

static inline bool go_role_switches_stacks(enum go_role role)
{
    return role != GO_ORDINARY && role != GO_INJECTED && role != GO_FORGING && role != GO_SCHEDULER;
}

/* Returns the rule for the instruction at `elf_address`, or NULL if it is not Go. `table` may be NULL. */
const struct rule *go_rule(const struct go_table *table, uint64_t elf_address, struct arena *arena,
                           enum go_role *role);
