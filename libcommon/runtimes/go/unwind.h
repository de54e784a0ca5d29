/*
 * Rules for Go code, from the frame sizes in its function table.
 *
 * Go's .debug_frame is made from the same sizes, but is often stripped, and does not say which of the
 * runtime's functions start a stack or move to another. Here those are known by name, and given a role.
 *
 * A thread runs Go code on a goroutine's stack, and the scheduler, the collector, C and the vDSO on its own.
 * A function that moves between them has its return address on the stack that it came from. So its rule holds
 * once the stack pointer has been put back there.
 */
#pragma once

#include "runtimes/go/pclntab.h"
#include "unwind/rule.h"
#include "unwind/unwind_cache.h"

#define STACK_GO_SWITCH RUNTIME_END(RUNTIME_GO, 0)

enum go_role {
    GO_ORDINARY,  /* or not Go at all */
    GO_INJECTED,  /* a signal handler made it look called, so its "return address" follows no call */
    GO_INJECTING, /* is part way through injecting such a call */
    GO_SCHEDULER, /* the thread has dropped the goroutine that brought it here */
    GO_MOVES_SP,  /* borrows or aligns a stack, as a call to the vDSO does */
    GO_CLONE,     /* returns in one thread, and is the root of another */
    GO_GOGO,      /* jumps into a goroutine */
    GO_MCALL,     /* leaves a goroutine for good */
    GO_MORESTACK, /* these three switch from a goroutine's stack to g0's */
    GO_SYSTEMSTACK,
    GO_ASMCGOCALL,
    GO_CGOCALLBACK, /* switches from g0's stack to a goroutine's */
};

struct go_assembly {
    /* How far below the thread's saved stack pointer each of these makes its call, at most. */
    uint8_t systemstack_reach;
    uint8_t asmcgocall_reach;
    /* Where asmcgocall saves how to switch back, as offsets from its SP: in newer Go, and in older. */
    struct {
        uint8_t depth;     /* SP's depth in the goroutine's stack; the old SP itself if g is 0 */
        uint8_t goroutine; /* the g that was left, or 0 */
    } asmcgocall_slots[2];
    uint8_t cgocallback_link; /* where it keeps the thread's previous saved stack pointer */
    uint8_t vdso_sp_register; /* where the callers of the vDSO keep their stack pointer */
};

extern const struct go_assembly go_assembly;

/* Returns the rule, in `arena`, for a point where the function's frame has `frame_size` bytes; or NULL. */
struct rule *go_frame_rule(const struct go_table *table, const struct go_function *function,
                           uint32_t frame_size, enum go_role role, struct arena *arena);

/* Finds the stack pointer that `rule` expects from the frame pointer. False if the function has no frame. */
bool go_frame_base(const struct rule *rule, uint64_t fp, uint64_t *sp);

/* Returns the rule for the instruction at `elf_address`, or NULL if it is not Go. `table` may be NULL. */
const struct rule *go_rule(const struct go_table *table, uint64_t elf_address, struct arena *arena,
                           enum go_role *role);

extern const struct runtime_unwinder go_unwinder;
