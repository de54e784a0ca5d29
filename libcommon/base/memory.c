#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>

#include "base/file.h"
#include "base/text.h"

/* Room for all that is allocated in pieces too small to be worth a check. */
#define UNCHECKED_MEMORY (6 << 20)

/* A container may have its own cgroup mounted as the root, so some of these directories may not exist. */
static uint64_t min_limit_of_ancestors(const char *mount, char *cgroup, const char *file)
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
            return min_limit_of_ancestors("/sys/fs/cgroup/memory", found + strlen(version_1),
                                          "memory.limit_in_bytes");
        if (has_prefix(line, version_2))
            return min_limit_of_ancestors("/sys/fs/cgroup", line + strlen(version_2), "memory.max");
    }
    return UINT64_MAX;
}

/* The fields of /proc/self/statm. */
enum usage {
    USAGE_MAPPED = 0,
    USAGE_RESIDENT = 1,
    USAGE_SHARED = 2,
    USAGE_DATA = 5,
};

static uint64_t bytes_used(enum usage usage)
{
    return file_read_number("/proc/self/statm", (int)usage, 0) * (uint64_t)getpagesize();
}

static uint64_t soft_limit(__rlimit_resource_t resource)
{
    struct rlimit limit;

    return getrlimit(resource, &limit) ? UINT64_MAX : limit.rlim_cur;
}

/* Linux stores RLIMIT_RSS but does not enforce it, so it can hold our own limit. */
void memory_set_limit(uint64_t size)
{
    size = MIN(size, soft_limit(RLIMIT_RSS));
    setrlimit(RLIMIT_RSS, &(struct rlimit){size, size});
}

struct memory_limit memory_limit(void)
{
    const uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
    const uint64_t cgroup = cgroup_limit();
    const struct {
        uint64_t size;
        enum usage usage;
        const char *name;
    } limits[] = {
        {soft_limit(RLIMIT_RSS), USAGE_RESIDENT, NULL},
        {soft_limit(RLIMIT_AS), USAGE_MAPPED, "`ulimit -v`"},
        {soft_limit(RLIMIT_DATA), USAGE_DATA, "`ulimit -d`"},
        {MIN(machine, cgroup) / 2, USAGE_RESIDENT,
         cgroup < machine ? "the cgroup's memory limit" : "the machine's memory"},
    };
    struct memory_limit least = {.room = UINT64_MAX};

    for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
        const uint64_t size = limits[i].size, used = size == UINT64_MAX ? 0 : bytes_used(limits[i].usage);

        if (size - MIN(size, used) < least.room)
            least = (struct memory_limit){size, size - MIN(size, used), limits[i].name};
    }
    return least;
}

bool memory_has_room(uint64_t size)
{
    const uint64_t room = memory_limit().room;

    return size <= room && room - size >= UNCHECKED_MEMORY;
}

bool memory_anonymous_exceeds(uint64_t size)
{
    struct rusage usage;

    getrusage(RUSAGE_THREAD, &usage); /* far cheaper than /proc */
    return (uint64_t)usage.ru_maxrss << 10 > size &&
           bytes_used(USAGE_RESIDENT) > size + bytes_used(USAGE_SHARED);
}

static bool is_check_due(uint64_t before, uint64_t after)
{
    return before / MEMORY_CHECK_INTERVAL != after / MEMORY_CHECK_INTERVAL;
}

struct error *memory_check_growth(uint64_t before, uint64_t after)
{
    if (!is_check_due(before, after) || memory_has_room(after - before))
        return NULL;
    return error_advise(error_errno(ENOMEM, "it does not fit"), "raise %s",
                        memory_limit().name ?: "`ulimit -m`");
}

void memory_budget_add(struct memory_budget *budget, uint64_t size)
{
    budget->used += size;
    if (is_check_due(budget->used - size, budget->used)) {
        const struct memory_limit limit = memory_limit();

        budget->is_spent = limit.room < 2 * budget->used + limit.size / 8;
    }
}

uint64_t memory_budget_need(const struct memory_budget *budget, double factor)
{
    const struct memory_limit limit = memory_limit();

    return (limit.size - limit.room + (uint64_t)((double)budget->used * (3 * factor - 1))) / 7 * 8;
}
