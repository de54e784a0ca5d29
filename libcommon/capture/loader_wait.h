/*
 * Keeps our command waiting a little longer than its exec: until its loader has done something.
 * It is stepped from one system call to the next with ptrace.
 */
#pragma once

#include "base/macros.h"

/* Just before the command is started. False if ptrace is not allowed. */
bool loader_wait_begin(uint32_t pid);

/* After it is started. True if it now stands still with `is_done` true; false if it never got there. */
bool loader_wait_until(uint32_t pid, bool (*is_done)(const void *context), const void *context);

/* Lets it go, in either case. */
void loader_wait_end(uint32_t pid);
