/* Waits, and nothing more. */
#include "bpf/sched/wait_programs.h"
