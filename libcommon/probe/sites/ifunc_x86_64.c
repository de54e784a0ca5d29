#include "probe/sites/ifunc.h"

#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/user.h>

uint64_t resolver_call(uint64_t address)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return ((uint64_t (*)(void))address)();
}

uint64_t with_breakpoint(uint64_t code)
{
    return (code & ~UINT64_C(0xff)) | 0xcc; /* int3 */
}

bool stop_read(pid_t child, bool at_breakpoint, struct stop *stop)
{
    struct user_regs_struct registers;

    if (ptrace(PTRACE_GETREGS, child, NULL, &registers))
        return false;
    *stop = (struct stop){
        .breakpoint = registers.rip - 1,
        .sp = registers.rsp,
        .return_address = (uint64_t)ptrace(PTRACE_PEEKDATA, child, registers.rsp, NULL),
        .result = registers.rax,
    };
    registers.rip = stop->breakpoint;
    return !at_breakpoint || !ptrace(PTRACE_SETREGS, child, NULL, &registers);
}
