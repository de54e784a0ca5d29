/* Kernel types that are particular to arm64. */
#pragma once

#include "vmlinux/core.h"

struct pt_regs {
    __u64 regs[31];
    __u64 sp, pc, pstate;
    __s32 syscallno;
} KERNEL_TYPE;

struct thread_struct {
    struct {
        unsigned long tp_value;
    } KERNEL_TYPE uw;
} KERNEL_TYPE;

struct llist_node {
    struct llist_node *next;
} KERNEL_TYPE;

struct llist_head {
    struct llist_node *first;
} KERNEL_TYPE;

struct kretprobe_instance {
    struct llist_node llist;
    void *ret_addr;
    void *fp; /* at the function's entry */
} KERNEL_TYPE;

#include "vmlinux/task.h"
