/* Kernel types that are particular to arm64. */
#pragma once

#include "vmlinux/core.h"

struct pt_regs {
    __u64 regs[31];
    __u64 sp, pc, pstate;
} KERNEL_TYPE;

struct thread_struct {
    struct {
        unsigned long tp_value;
    } KERNEL_TYPE uw;
} KERNEL_TYPE;

#include "vmlinux/task.h"
