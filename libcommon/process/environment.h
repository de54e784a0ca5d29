/*
 * A process's environment variables. A server that sets its title writes over what /proc shows of them,
 * having first copied them to its heap, where the C library's `environ` still leads.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef void setting_visitor(void *context, const char *setting);

/*
 * Visits each NAME=VALUE, the most reliable first: a name may come more than once. `proc` is a descriptor
 * from procfs_open(). False if the environment is empty, as it is for a moment in an exec.
 */
bool environment_visit(int proc, uint32_t pid, setting_visitor *visit, void *context);
