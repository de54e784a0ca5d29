/* Reads the memory of the thread that an event is about. */
#pragma once

#include "vmlinux/core.h"

struct task_struct;

/* A tool that reads tasks other than the current one defines this first. In any other, dead code would only
 * slow the verifier down. */
#ifndef READS_OTHER_TASKS
#define READS_OTHER_TASKS false
#endif

/*
 * `other` is NULL for the current thread. Only a program that may sleep can read another's; but the verifier
 * tracks the NULL, so in other programs that call is dead code.
 */
static __always_inline bool read_user(struct task_struct *other, void *to, __u32 size, __u64 address)
{
    if (READS_OTHER_TASKS && other)
        return !bpf_copy_from_user_task(to, size, (const void *)address, other, 0);
    return !bpf_probe_read_user(to, size, (const void *)address);
}

/* Returns 0 if it cannot be read. */
static __always_inline __u64 read_user_word(struct task_struct *other, __u64 address)
{
    __u64 word = 0;

    read_user(other, &word, sizeof(word), address);
    return word;
}
