/* What is particular to x86-64. */
#pragma once

#include <linux/types.h>

/* Registers go by their DWARF numbers. */
enum {
    REGISTER_AX,
    REGISTER_DX,
    REGISTER_CX,
    REGISTER_BX,
    REGISTER_SI,
    REGISTER_DI,
    REGISTER_FP,
    REGISTER_SP,
    REGISTER_R8,
    REGISTER_R9,
    REGISTER_R10,
    REGISTER_R11,
    REGISTER_R12,
    REGISTER_R13,
    REGISTER_R14,
    REGISTER_R15,
    REGISTER_PC, /* DWARF's return-address column */
    REGISTER_COUNT,
};

enum {
    ARCH_ELF_MACHINE = 62,           /* EM_X86_64 */
    ARCH_LOADER_CACHE_FLAGS = 0x303, /* of its libraries in ld.so.cache */
    ARCH_POPPED_BY_RETURN = 8,
    ARCH_PAGE_SIZE = 4096,
    ARCH_RED_ZONE = 128,       /* below the stack pointer, and in use: an epilogue's popped registers too */
    ARCH_STACK_ALIGNMENT = 16, /* of the stack pointer before a call */
};

/* Of the kernel's wrappers around system calls. */
#define ARCH_SYSCALL_PREFIX "__x64_sys_"

struct registers {
    __u64 value[REGISTER_COUNT];
};

#ifdef __bpf__

#include "vmlinux/x86_64.h"

static __always_inline void arch_read_registers(struct registers *registers, const struct pt_regs *saved)
{
    __u64 *value = registers->value;

    value[REGISTER_AX] = saved->ax;
    value[REGISTER_DX] = saved->dx;
    value[REGISTER_CX] = saved->cx;
    value[REGISTER_BX] = saved->bx;
    value[REGISTER_SI] = saved->si;
    value[REGISTER_DI] = saved->di;
    value[REGISTER_FP] = saved->bp;
    value[REGISTER_SP] = saved->sp;
    value[REGISTER_R8] = saved->r8;
    value[REGISTER_R9] = saved->r9;
    value[REGISTER_R10] = saved->r10;
    value[REGISTER_R11] = saved->r11;
    value[REGISTER_R12] = saved->r12;
    value[REGISTER_R13] = saved->r13;
    value[REGISTER_R14] = saved->r14;
    value[REGISTER_R15] = saved->r15;
    value[REGISTER_PC] = saved->ip;
}

static __always_inline bool arch_is_32_bit(const struct pt_regs *saved)
{
    return (__u16)saved->cs == 0x23; /* __USER32_CS */
}

static __always_inline __u64 arch_thread_pointer(const struct task_struct *task)
{
    return task->thread.fsbase;
}

static __always_inline __u64 arch_stack_pointer(const struct pt_regs *saved)
{
    return saved->sp;
}

/* Where Go code keeps the current goroutine. */
static __always_inline __u64 arch_go_register(const struct pt_regs *saved)
{
    return saved->r14;
}

/* Where the pointer to a thread's vector of thread-local blocks is, from the thread pointer. */
#define ARCH_DTV_OFFSET(is_musl) 8

/* The blocks that every thread has from its start lie below the thread pointer. */
static __always_inline bool arch_is_tls_offset(__u64 word)
{
    return (__s64)word <= 0;
}

/* The start of the ucontext that the kernel builds for a signal handler. */
struct signal_context {
    __u64 flags;
    __u64 link;
    __u64 stack_base;
    __u64 stack_flags;
    __u64 stack_size;
    __u64 other_registers[15];
    __u64 sp;
};

/* How far below the top of an alternate stack that can lie. The vector registers between take 11 KiB with
 * AMX. */
#define ARCH_SIGNAL_FRAME_REACH (12 * 1024)

#endif
