/* The memory of another process, as it is now. */
#pragma once

#include <sys/uio.h>

#include "process/address_space.h"

/* Returns how many bytes were read. A read that runs into an unmapped page stops there. */
static inline size_t process_memory_read(uint32_t tid, uint64_t address, void *buffer, size_t size)
{
    const ssize_t length = process_vm_readv((pid_t)tid, &(struct iovec){buffer, size}, 1,
                                            &(struct iovec){(void *)address, size}, 1, 0);

    return length > 0 ? (size_t)length : 0;
}

/*
 * Fallbacks for a string that BPF could not read, because its page was not in memory yet. Each leaves it
 * NUL-terminated in `buffer`, truncated to fit.
 */

/* Reads a constant from the file that was mapped there at `time`. Works after the process has gone. */
bool late_string_from_file(const struct address_space *space, uint64_t time, uint64_t address, char *buffer,
                           size_t size);

/* Reads what the process has there now. */
bool late_string_from_process(uint32_t tid, uint64_t address, char *buffer, size_t size);
