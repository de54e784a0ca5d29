/* What a file's timestamps prove. They come from a clock that moves only once a tick. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* Returns how many nanoseconds `stamp` is older than `time`, which is as from clock_now(). */
static inline __int128_t stamp_age(struct timespec stamp, uint64_t time)
{
    return clock_to_unix(time) - ((__int128_t)stamp.tv_sec * SECOND + stamp.tv_nsec);
}

/* One that lies in the future is from a file server's clock, or from before ours was set. */
static inline bool stamp_is_future(struct timespec stamp)
{
    return stamp_age(stamp, clock_now()) < 0;
}

/*
 * Whether the change was surely made before `time`, so that any change since would have left another stamp.
 * A tick is 10 ms at most, and some file systems keep only every other second.
 */
static inline bool stamp_is_settled(struct timespec stamp, uint64_t time)
{
    return stamp_age(stamp, time) > (stamp.tv_nsec ? 20 * MILLISECOND : 2 * SECOND) || stamp_is_future(stamp);
}

static inline bool stamps_equal(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}
