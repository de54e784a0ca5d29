#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>

#include "base/file.h"

/* A container may have its own cgroup mounted as the root, so the way up passes folders that do not exist. */
static uint64_t least_on_the_way_up(const char *mount, char *cgroup, const char *file)
{
    uint64_t least = UINT64_MAX;

    for (char *end = strchrnul(cgroup, '\n'); end; end = strrchr(cgroup, '/')) {
        char path[PATH_MAX];

        *end = '\0';
        snprintf(path, sizeof(path), "%s%s/%s", mount, cgroup, file);

        const uint64_t limit = file_read_number(path, 0, UINT64_MAX);
        least = MIN(least, limit);
    }
    return least;
}

/* Each line is "ID:CONTROLLERS:PATH". Version 2 has no controllers there, and comes last. */
static uint64_t cgroup_limit(void)
{
    static const char version_1[] = ":memory:", version_2[] = "0::";
    AUTO(stream) FILE *list = file_open_stream(AT_FDCWD, "/proc/self/cgroup");

    for (char line[PATH_MAX], *found; list && fgets(line, sizeof(line), list);) {
        if ((found = strstr(line, version_1)))
            return least_on_the_way_up("/sys/fs/cgroup/memory", found + strlen(version_1),
                                       "memory.limit_in_bytes");
        if (!strncmp(line, version_2, strlen(version_2)))
            return least_on_the_way_up("/sys/fs/cgroup", line + strlen(version_2), "memory.max");
    }
    return UINT64_MAX;
}

/* `field` is that of /proc/self/statm which counts towards the limit. */
static bool fits(uint64_t size, int field, uint64_t limit)
{
    return limit == UINT64_MAX ||
           (size <= limit &&
            file_read_number("/proc/self/statm", field, 0) * (uint64_t)getpagesize() <= limit - size);
}

static uint64_t soft_limit(__rlimit_resource_t resource)
{
    struct rlimit limit;

    return getrlimit(resource, &limit) ? UINT64_MAX : limit.rlim_cur;
}

bool memory_has_room(uint64_t size)
{
    enum {
        MAPPED,
        RESIDENT
    };
    const uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize(),
                   cgroup = cgroup_limit();

    return fits(size, RESIDENT, MIN(machine, cgroup) / 2) && fits(size, RESIDENT, soft_limit(RLIMIT_RSS)) &&
           fits(size, MAPPED, soft_limit(RLIMIT_AS));
}

struct error *memory_check_growth(uint64_t before, uint64_t after)
{
    if (before / MEMORY_CHECK_INTERVAL == after / MEMORY_CHECK_INTERVAL || memory_has_room(after - before))
        return NULL;
    return error_advise(error_errno(ENOMEM, "it does not fit"),
                        "the limit is `ulimit -m`, and half of the memory of the machine or of the cgroup");
}
