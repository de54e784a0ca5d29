/*
 * Finds out whether it is safe to ask for build ids in mapping records.
 *
 * Some kernels, Debian's 6.1.170 among them, set PERF_RECORD_MISC_MMAP_BUILD_ID in a header that all
 * listeners share. Those that did not ask then take a device number for the size of a build id, which makes
 * `perf record` overrun its stack.
 */
#pragma once

#include <stdbool.h>

/*
 * A machine's first perf event on a task waits for an RCU grace period. This has another thread do that
 * waiting, so that the check is quick if it comes within a second.
 */
void build_id_leak_prepare(void);

/* True only if a record with a build id was seen to leave the other listeners' records alone. */
bool build_id_leak_is_ruled_out(void);
