#include "capture/privileges.h"

#include "base/capability.h"

struct error *privileges_check_tracing(void)
{
    const bool has_bpf = capability_is_held(CAP_BPF), has_perfmon = capability_is_held(CAP_PERFMON);

    if ((has_bpf && has_perfmon) || capability_is_held(CAP_SYS_ADMIN))
        return NULL;
    return error_new("not permitted to trace without %s; run it as root, with sudo",
                     has_bpf       ? "CAP_PERFMON"
                     : has_perfmon ? "CAP_BPF"
                                   : "CAP_BPF and CAP_PERFMON");
}

void privileges_describe_reach(struct text *lines)
{
    const struct {
        const char *name;
        bool is_held;
    } needs[] = {
        {"CAP_SYS_PTRACE", capability_is_held(CAP_SYS_PTRACE)},
        {"CAP_DAC_READ_SEARCH",
         capability_is_held(CAP_DAC_READ_SEARCH) || capability_is_held(CAP_DAC_OVERRIDE)},
        {"CAP_CHECKPOINT_RESTORE",
         capability_is_held(CAP_CHECKPOINT_RESTORE) || capability_is_held(CAP_SYS_ADMIN)},
    };
    size_t missing = 0;

    for (size_t i = 0; i < ARRAY_SIZE(needs); i++)
        if (!needs[i].is_held)
            text_printf(lines, "%s%s",
                        missing++ ? ", " : "some mappings or files could not be read, maybe for lack of ",
                        needs[i].name);
    if (missing)
        text_append(lines, "; run it as root, with sudo\n");
}
