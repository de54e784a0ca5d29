/* Finds running processes by their names and their parents. */
#pragma once

#include "bpf/abi/records.h"
#include "process/procfs.h"

NAMED_VECTOR(name_list, const char *);

/* A set of pids is MAX_PID bits, which BPF may be changing too. */
static inline bool pid_set_has(const __u64 *set, uint32_t pid)
{
    return __atomic_load_n(&set[pid % MAX_PID / 64], __ATOMIC_RELAXED) >> pid % 64 & 1;
}

void pid_set_put(__u64 *set, uint32_t pid, bool value);

/* Returns the lowest pid above `pid`, or 0. */
uint32_t pid_set_next(const __u64 *set, uint32_t pid);

/*
 * Adds the processes that have one of `names`, and what those have forked without an exec. With `tree`, adds
 * every descendant of the set.
 */
struct error *process_search(int proc, const struct name_list *names, bool tree, __u64 *set);

/* Counts the children of the set that are not in it, apart from ourselves. */
uint64_t process_count_children(int proc, const __u64 *set);
