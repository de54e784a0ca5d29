/* Kernel types that are particular to x86-64. */
#pragma once

#include "vmlinux/core.h"

struct pt_regs {
    unsigned long ax, bx, cx, dx, si, di, bp, sp, ip;
    unsigned long r8, r9, r10, r11, r12, r13, r14, r15;
    unsigned long cs;
    unsigned long orig_ax; /* the number of a system call */
} KERNEL_TYPE;

struct thread_struct {
    unsigned long fsbase;
} KERNEL_TYPE;

#include "vmlinux/task.h"
