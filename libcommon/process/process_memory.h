/* The memory of another process, as it is now. */
#pragma once

#include <stdint.h>
#include <sys/uio.h>

/* Returns how many bytes were read. A read that runs into an unmapped page stops there. */
static inline size_t process_memory_read(uint32_t tid, uint64_t address, void *buffer, size_t size)
{
    const ssize_t length = process_vm_readv((pid_t)tid, &(struct iovec){buffer, size}, 1,
                                            &(struct iovec){(void *)address, size}, 1, 0);

    return length > 0 ? (size_t)length : 0;
}
