/*
 * Second tries at a string that BPF could not read, because its page was not in memory yet.
 * Each leaves it NUL-terminated in `buffer`, cut to fit.
 */
#pragma once

#include "process/address_space.h"

/* Reads a constant from the file that was mapped there at `time`. Works after the process has gone. */
bool late_string_from_file(const struct address_space *space, uint64_t time, uint64_t address, char *buffer,
                           size_t size);

/* Reads what the process has there now. */
bool late_string_from_process(uint32_t tid, uint64_t address, char *buffer, size_t size);
