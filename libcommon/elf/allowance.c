#include "elf/allowance.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

enum {
    MAX_EXTENTS = 1 << 16,
};

/* Not by st_blocks, which counts space that was only reserved, and is 0 on some file systems. */
static uint64_t count_data(int fd)
{
    struct stat status;
    uint64_t count = 0;
    off_t end = 0;

    if (lseek(fd, 0, SEEK_HOLE) < 0)
        return fstat(fd, &status) ? 0 : (uint64_t)status.st_size;
    for (int i = 0; i < MAX_EXTENTS; i++) {
        const off_t start = lseek(fd, end, SEEK_DATA);

        if (start < 0 || (end = lseek(fd, start, SEEK_HOLE)) <= start)
            break;
        count += (uint64_t)(end - start);
    }
    return count;
}

static uint64_t total_of(struct allowance *allowance)
{
    if (!allowance->total) {
        const uint64_t data = count_data(allowance->fd);

        allowance->total =
            ALLOWANCE_OF_ANY_FILE + MIN(data, UINT64_MAX / 2 / ALLOWANCE_PER_BYTE) * ALLOWANCE_PER_BYTE;
    }
    return allowance->total;
}

bool allowance_covers(struct allowance *allowance, uint64_t size)
{
    const uint64_t after = allowance->spent + MIN(size, UINT64_MAX / 2);
    const bool is_allowed = after <= ALLOWANCE_OF_ANY_FILE || after <= total_of(allowance);
    const bool fits =
        is_allowed &&
        (after / MEMORY_CHECK_INTERVAL == allowance->spent / MEMORY_CHECK_INTERVAL || memory_has_room(size));

    allowance->has_refused |= !fits;
    if (is_allowed && !fits)
        allowance->beyond_memory_limit = MAX(allowance->beyond_memory_limit, size);
    return fits;
}

bool allowance_spend(struct allowance *allowance, uint64_t size)
{
    if (!allowance_covers(allowance, size))
        return false;
    allowance->spent += size;
    return true;
}

uint64_t allowance_to_scan(struct allowance *allowance, uint64_t size)
{
    const uint64_t most = size <= ALLOWANCE_OF_ANY_FILE ? size : total_of(allowance);

    return MIN(size, most);
}
