#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

/* Our time namespace's CLOCK_MONOTONIC minus the kernel's, modulo 2^64. Written once. */
static uint64_t namespace_offset;

/*
 * Older kernels leave a process outside the time namespace that it has made for its children, even after an
 * exec. It then cannot start threads, and /proc shows it its children's offsets. So we enter that one.
 */
static struct error *enter_time_namespace(void)
{
    AUTO_CLOSE int theirs = open("/proc/self/ns/time_for_children", O_RDONLY | O_CLOEXEC);
    struct stat ours, status;

    if (theirs < 0 || fstat(theirs, &status) || stat("/proc/self/ns/time", &ours) ||
        ours.st_ino == status.st_ino || !setns(theirs, CLONE_NEWTIME))
        return NULL;
    return error_advise(error_errno(errno, "cannot enter the new time namespace"),
                        "start the tool as a child, as `unshare --fork` does");
}

struct error *clock_init(void)
{
    static const char key[] = "monotonic ";

    TRY(enter_time_namespace());

    AUTO(stream) FILE *offsets = file_open_stream(AT_FDCWD, "/proc/self/timens_offsets");
    for (char line[64], *rest; offsets && fgets(line, sizeof(line), offsets);) {
        if (!has_prefix(line, key))
            continue;
        namespace_offset = (uint64_t)strtoll(line + strlen(key), &rest, 10) * SECOND;
        namespace_offset += strtoull(rest, NULL, 10);
    }
    return NULL;
}

uint64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC) - namespace_offset;
}
