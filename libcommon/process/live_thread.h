/* A process outlives its main thread, which /proc and the kernel's uprobes then find to have no memory. */
#pragma once

#include "base/macros.h"

/* False once the thread has begun to exit, or has been killed. */
bool thread_is_live(int proc, uint32_t tid);

/* Returns the oldest live thread of a process, or 0. */
uint32_t live_thread_of(int proc, uint32_t pid);
