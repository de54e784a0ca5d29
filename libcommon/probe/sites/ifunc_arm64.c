#include "probe/sites/ifunc.h"

#include <elf.h>
#include <sys/auxv.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "bpf/abi/arch.h"

/* In the first argument: there is a second, which starts with its own size. */
#define HAS_MORE_FEATURES (UINT64_C(1) << 62)

uint64_t resolver_call(uint64_t address)
{
    const uint64_t features[3] = {sizeof(features), getauxval(AT_HWCAP), getauxval(AT_HWCAP2)};

    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return ((uint64_t (*)(uint64_t, const void *))address)(features[1] | HAS_MORE_FEATURES, features);
}

uint64_t with_breakpoint(uint64_t code)
{
    return (code & ~(uint64_t)UINT32_MAX) | 0xd4200000; /* brk #0 */
}

bool stop_read(pid_t child, bool at_breakpoint, struct stop *stop)
{
    struct registers registers;
    const __u64 *value = registers.value;

    (void)at_breakpoint; /* brk leaves the program counter on itself */
    if (ptrace(PTRACE_GETREGSET, child, NT_PRSTATUS, &(struct iovec){&registers, sizeof(registers)}))
        return false;
    *stop = (struct stop){
        .breakpoint = value[REGISTER_PC],
        .sp = value[REGISTER_SP],
        .return_address = value[REGISTER_LR],
        .result = value[REGISTER_X0],
    };
    return true;
}
