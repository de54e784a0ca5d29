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
    REGISTER_PC,
    REGISTER_COUNT,

    REGISTER_RETURN = REGISTER_PC, /* DWARF's return-address column */
    REGISTER_RESULT = REGISTER_AX,
    REGISTER_ARGUMENT_1 = REGISTER_DI,
    REGISTER_ARGUMENT_2 = REGISTER_SI,
    REGISTER_ARGUMENT_3 = REGISTER_DX,
    REGISTER_ARGUMENT_4 = REGISTER_CX,
    REGISTER_V8_FUNCTION = REGISTER_DI,
    REGISTER_PHP_OPLINE = REGISTER_R15,
    REGISTER_GOROUTINE = REGISTER_R14,
    REGISTER_CLONE_STACK = REGISTER_SI, /* the second argument of a system call */
};

/* A call pushes its return address. */
#define ARCH_HAS_LINK_REGISTER 0

enum {
    ARCH_ELF_MACHINE = 62,           /* EM_X86_64 */
    ARCH_LOADER_CACHE_FLAGS = 0x303, /* of its libraries in ld.so.cache */
    ARCH_BREAKPOINT_ADVANCE = 1,     /* of the program counter, when it traps */
    ARCH_POPPED_BY_RETURN = 8,
    ARCH_ARGUMENT_REGISTERS = 6,
    ARCH_PAGE_SIZE = 4096,
    ARCH_RED_ZONE = 128,        /* below the stack pointer, and in use: an epilogue's popped registers too */
    ARCH_STACK_ALIGNMENT = 16,  /* of the stack pointer before a call */
    ARCH_MAPS_DATA_AS_CODE = 0, /* a file's first segment is not executable */
};

/* Names in <elf.h>. */
#define ARCH_RELOCATION_IFUNC R_X86_64_IRELATIVE
#define ARCH_RELOCATION_TLS_OFFSET R_X86_64_TPOFF64
#define ARCH_RELOCATION_TLS_DESCRIPTOR R_X86_64_TLSDESC
#define ARCH_RELOCATION_TLS_MODULE R_X86_64_DTPMOD64

#define ARCH_NAME "64-bit x86"
#define ARCH_SOME_REGISTERS "ax, di, r8 and ip"
#define ARCH_LINUX_NAME "x86_64" /* as in the paths of libraries */

/* Of the kernel's wrappers around system calls. */
#define ARCH_SYSCALL_PREFIX "__x64_sys_"

struct registers {
    __u64 value[REGISTER_COUNT];
};

/* From the thread pointer to the program's own thread-local block. That ends there, less what it takes to
 * keep its start aligned as in the file. */
static inline __u64 arch_tls_block_offset(__u64 elf_address, __u64 size, __u64 alignment)
{
    return -size - (-(elf_address + size) & (alignment - 1));
}

/* Return addresses are not signed. */
static inline __u64 arch_strip_signature(__u64 word, __u64 main_stack __attribute__((unused)))
{
    return word;
}

/*
 * A return probe's trampoline is an int3 or, since Linux 6.11: push rax; push rcx; push r11; mov; syscall;
 * pop r11; pop rcx; ret. The system call leaves the real return address in the place of rax.
 */
#define ARCH_TRAMPOLINE_END 16

static inline __u64 arch_pushed_by_trampoline(__u64 offset)
{
    return offset == 0 ? 0 : offset == 1 || offset == 16 ? 8 : offset == 2 || offset == 15 ? 16 : 24;
}

#define ARCH_LONGEST_INSTRUCTION 15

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

/* Returns REGISTER_PHP_OPLINE. */
static __always_inline __u64 arch_php_opline(const struct pt_regs *saved)
{
    return saved->r15;
}

static __always_inline bool arch_is_32_bit(const struct pt_regs *saved)
{
    return (__u16)saved->cs == 0x23; /* __USER32_CS */
}

static __always_inline __u64 arch_thread_pointer(const struct task_struct *task)
{
    return task->thread.fsbase;
}

/* Whether `self` is the thread's pthread_t. */
static __always_inline bool arch_is_pthread(__u64 self, __u64 thread_pointer)
{
    return self == thread_pointer;
}

/* At a function's entry, or at a return instruction. */
static __always_inline __u64 arch_return_address(const struct pt_regs *saved)
{
    __u64 address = 0;

    bpf_probe_read_user(&address, sizeof(address), (const void *)saved->sp);
    return address;
}

static __always_inline __u64 arch_result(const struct pt_regs *saved)
{
    return saved->ax;
}

/* At a system call's entry. */
static __always_inline __u64 arch_syscall_argument(const struct pt_regs *saved, __u32 index)
{
    return (__u64[]){saved->di, saved->si, saved->dx, saved->r10, saved->r8, saved->r9}[index];
}

static __always_inline __u64 arch_stack_pointer(const struct pt_regs *saved)
{
    return saved->sp;
}

static __always_inline __u64 arch_program_counter(const struct pt_regs *saved)
{
    return saved->ip;
}

static __always_inline __u64 arch_code_address(__u64 word)
{
    return word;
}

/* At a function's first instruction. */
static __always_inline void arch_read_caller(__u64 *caller, const struct registers *registers)
{
    bpf_probe_read_user(caller, sizeof(*caller), (const void *)registers->value[REGISTER_SP]);
}

#define ARCH_NR_MREMAP 25

static __always_inline bool arch_is_in_any_syscall(const struct pt_regs *saved)
{
    return (__s64)saved->orig_ax >= 0;
}

/* Whether the thread is in that system call, and with which arguments. */
static __always_inline bool arch_is_in_syscall(const struct pt_regs *saved, __u32 number, __u64 arguments[5])
{
    arguments[0] = saved->di;
    arguments[1] = saved->si;
    arguments[2] = saved->dx;
    arguments[3] = saved->r10;
    arguments[4] = saved->r8;
    return saved->orig_ax == number && !arch_is_32_bit(saved);
}

/* Where Go code keeps the current goroutine. */
static __always_inline __u64 arch_go_register(const struct pt_regs *saved)
{
    return saved->r14;
}

/* From the thread pointer to the nth nearest thread-local word, counting from 1. */
#define ARCH_TLS_WORD(n) (-sizeof(__u64) * (n))

/* Whether the C library made a Go thread. Without cgo, the thread pointer points into the start of its m. */
#define ARCH_GO_HAS_CGO(thread_pointer, m, room_above_stack) ((thread_pointer) - (m) > 192)

/* How far down the thread's stack the vDSO pushes its first word, when nanotime and time.now call it. */
#define ARCH_GO_NANOTIME_LINK 32
#define ARCH_GO_TIME_NOW_LINK 48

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

/* How far below the top of an alternate stack that can lie.
 * The vector registers between take 11 KiB with AMX. */
#define ARCH_SIGNAL_FRAME_REACH (12 * 1024)

#endif
