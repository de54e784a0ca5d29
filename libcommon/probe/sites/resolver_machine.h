/* What running an IFUNC's resolver takes on this architecture. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Calls one in this process, as the loader would. */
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

bool stop_read(pid_t child, struct stop *stop);

/* Makes the child go on from where the breakpoint was. */
bool stop_rewind(pid_t child);
