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

#include "runtimes/go/frames.h"
#include "unwind/unwind_cache.h"

#define STACK_GO_SWITCH RUNTIME_END(RUNTIME_GO, 0)

/* Returns the rule for the instruction at `elf_address`, or NULL if it is not Go. `table` may be NULL. */
const struct rule *go_rule(const struct go_table *table, uint64_t elf_address, struct arena *arena,
                           enum go_role *role);

extern const struct runtime_unwinder go_unwinder;
