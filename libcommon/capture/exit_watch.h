/* Tells when one thread has exited. Its id does not: a thread that calls exec takes over the main thread's.
 */
#pragma once

#include "base/macros.h"

/* All zeros watches nothing. */
struct exit_watch {
    int event;
    void *page;
};

/* False if the thread is gone. Takes some 20 ms, unless some thread on the system has a perf event already.
 */
bool exit_watch_init(struct exit_watch *watch, uint32_t tid);
void exit_watch_deinit(struct exit_watch *watch);

bool exit_watch_has_fired(const struct exit_watch *watch);
