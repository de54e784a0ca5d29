#include "base/capability.h"

#include <sys/syscall.h>
#include <unistd.h>

struct capability_sets {
    struct __user_cap_data_struct words[_LINUX_CAPABILITY_U32S_3];
};

static bool exchange(long system_call, struct capability_sets *sets)
{
    return !syscall(system_call, &(struct __user_cap_header_struct){.version = _LINUX_CAPABILITY_VERSION_3},
                    sets->words);
}

bool capability_is_held(unsigned int capability)
{
    struct capability_sets sets = {0};

    return exchange(SYS_capget, &sets) &&
           sets.words[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

bool capabilities_drop_all(void)
{
    return exchange(SYS_capset, &(struct capability_sets){0});
}
