/* The kernel runs some uprobes through code that it puts in the process, and that code can do harm. */
#pragma once

#include "probe/plan.h"

/*
 * Refuses a plan whose uprobes could kill or corrupt a process under this kernel, or adds to its warnings.
 * `confined` are the processes that they will trap; none means all that map the file.
 */
struct error *trampolines_check(struct plan *plan, int proc, const struct pid_list *confined);
