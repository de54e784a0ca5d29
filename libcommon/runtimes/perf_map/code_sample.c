#include "runtimes/perf_map/code_sample.h"

#include "process/process_memory.h"

/* Takes an aligned block, which is within one page. */
static bool read_block(uint32_t pid, uint64_t address, struct code_sample *sample)
{
    const size_t size = sizeof(sample->bytes);

    return process_memory_read(pid, address / size * size, sample->bytes, size) == size;
}

struct code_sample code_sample_take(uint32_t pid, uint64_t address)
{
    struct code_sample sample = {0};

    read_block(pid, address, &sample);
    return sample;
}

bool code_sample_is_replaced(const struct code_sample *sample, uint32_t pid, uint64_t address)
{
    struct code_sample now;
    size_t used = 0, changed = 0;

    if (!read_block(pid, address, &now))
        return false;
    /* Zeros may be room that the next function has filled since. */
    for (size_t i = 0; i < sizeof(now.bytes); i++) {
        used += sample->bytes[i] != 0;
        changed += sample->bytes[i] && sample->bytes[i] != now.bytes[i];
    }
    return 2 * changed > used;
}
