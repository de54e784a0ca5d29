#include "base/capability.h"

#include <sys/syscall.h>
#include <unistd.h>

#define HEADER (&(struct __user_cap_header_struct){.version = _LINUX_CAPABILITY_VERSION_3})

bool capability_is_held(unsigned int capability)
{
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    return !syscall(SYS_capget, HEADER, sets) &&
           sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

bool capabilities_drop_all(void)
{
    return !syscall(SYS_capset, HEADER, (struct __user_cap_data_struct[_LINUX_CAPABILITY_U32S_3]){0});
}
