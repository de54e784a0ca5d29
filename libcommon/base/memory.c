#include "base/memory.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>

#include "base/cleanup.h"

/* It is the second number. */
static uint64_t resident_pages(void)
{
    AUTO_CLOSE int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    char line[64] = "";

    return fd >= 0 && read(fd, line, sizeof(line) - 1) > 0 ? strtoull(strchrnul(line, ' '), NULL, 10) : 0;
}

bool memory_has_room(uint64_t size)
{
    const uint64_t page = (uint64_t)getpagesize();
    struct rlimit wanted = {RLIM_INFINITY, RLIM_INFINITY};

    getrlimit(RLIMIT_RSS, &wanted);

    const uint64_t half = (uint64_t)sysconf(_SC_PHYS_PAGES) / 2 * page, limit = MIN(half, wanted.rlim_cur);
    return size <= limit && resident_pages() * page <= limit - size;
}
