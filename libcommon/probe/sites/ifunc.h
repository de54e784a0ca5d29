/*
 * Finds the implementation that an IFUNC's resolver picks. Calls go there, and never through the resolver.
 * A running process may have the answer in a relocated slot. Otherwise a child process runs it.
 */
#pragma once

#include "probe/sites/user_functions.h"

/* Moves `function`, an IFUNC of `file`, from its resolver to its implementation. */
struct error *ifunc_resolve(int proc, const struct user_file *file, struct user_function *function);

/* The rest is in ifunc_ARCH.c. */

/* Calls a resolver in this process, as the loader would. */
uint64_t resolver_call(uint64_t address);

/* Returns a word of code with a breakpoint in place of its first instruction. */
uint64_t with_breakpoint(uint64_t code);

/* A child that ptrace has stopped. */
struct stop {
    uint64_t breakpoint; /* its address, if one is the reason */
    uint64_t sp;
    uint64_t return_address; /* at a function's first instruction */
    uint64_t result;         /* just after its last */
};

/* If it is `at_breakpoint`, also makes it resume at the instruction that the breakpoint replaced. */
bool stop_read(pid_t child, bool at_breakpoint, struct stop *stop);
