/* The clock that BPF events and perf records are stamped with. */
#pragma once

#include <time.h>

#include "base/error.h"

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

struct time_span {
    uint64_t from;
    uint64_t until;
};

static inline uint64_t clock_read(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

/* Finds out how a time namespace shifts this process's clock. Call it once, before any thread is started. */
struct error *clock_init(void);

/* Returns the kernel's own CLOCK_MONOTONIC in nanoseconds, which no time namespace shifts. */
uint64_t clock_now(void);

/* Returns the nanoseconds since 1970 at a time of that clock. */
static inline uint64_t clock_to_unix(uint64_t time)
{
    return time + (clock_read(CLOCK_REALTIME) - clock_now());
}

static inline uint64_t to_microseconds(uint64_t nanoseconds)
{
    return (nanoseconds + MICROSECOND / 2) / MICROSECOND;
}
