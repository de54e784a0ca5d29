/* What is particular to arm64. */
#pragma once

#include <linux/types.h>

/* Registers go by their DWARF numbers, which are also their order in the kernel's pt_regs. */
enum {
    REGISTER_X0,
    REGISTER_X1,
    REGISTER_X3 = 3,
    REGISTER_X8 = 8,
    REGISTER_X16 = 16,
    REGISTER_X17,
    REGISTER_X20 = 20,
    REGISTER_X28 = 28,
    REGISTER_FP,
    REGISTER_LR,
    REGISTER_SP,
    REGISTER_PC,
    REGISTER_COUNT,

    REGISTER_RETURN = REGISTER_LR, /* DWARF's usual return-address column */
    REGISTER_RESULT = REGISTER_X0,
    REGISTER_ARGUMENT_1 = REGISTER_X0,
    REGISTER_ARGUMENT_2,
    REGISTER_ARGUMENT_3,
    REGISTER_ARGUMENT_4,
    REGISTER_V8_FUNCTION = REGISTER_X1,
    REGISTER_PHP_OPLINE = REGISTER_X28,
    REGISTER_GOROUTINE = REGISTER_X28,
    REGISTER_CLONE_STACK = REGISTER_X1, /* the second argument of a system call */
};

/* A call leaves its return address in REGISTER_RETURN. The callee saves it where it likes, if at all. */
#define ARCH_HAS_LINK_REGISTER 1

enum {
    ARCH_ELF_MACHINE = 183,          /* EM_AARCH64 */
    ARCH_LOADER_CACHE_FLAGS = 0xa03, /* of its libraries in ld.so.cache */
    ARCH_BREAKPOINT_ADVANCE = 0,
    ARCH_POPPED_BY_RETURN = 0,
    ARCH_ARGUMENT_REGISTERS = 8,
    ARCH_PAGE_SIZE = 4096, /* the smallest; the others are multiples of it */
    ARCH_RED_ZONE = 16,    /* C has none, but Go saves the frame pointer just below the stack pointer */
    ARCH_STACK_ALIGNMENT = 16,
    /* A loader first maps all of a file like its first segment, which here is code. So a pointer to its
     * variables seems to point into the file. */
    ARCH_MAPS_DATA_AS_CODE = 1,
};

/* Names in <elf.h>. */
#define ARCH_RELOCATION_IFUNC R_AARCH64_IRELATIVE
#define ARCH_RELOCATION_TLS_OFFSET R_AARCH64_TLS_TPREL
#define ARCH_RELOCATION_TLS_DESCRIPTOR R_AARCH64_TLSDESC
#define ARCH_RELOCATION_TLS_MODULE R_AARCH64_TLS_DTPMOD

#define ARCH_NAME "64-bit Arm"
#define ARCH_SOME_REGISTERS "x0, x29, sp and pc"
#define ARCH_LINUX_NAME "aarch64" /* as in the paths of libraries */

/* Of the kernel's wrappers around system calls. */
#define ARCH_SYSCALL_PREFIX "__arm64_sys_"

struct registers {
    __u64 value[REGISTER_COUNT];
};

/* From the thread pointer to the program's own thread-local block. Two words lie before it, and what it takes
 * to keep it aligned as in the file. */
static inline __u64 arch_tls_block_offset(__u64 elf_address, __u64 size __attribute__((unused)),
                                          __u64 alignment)
{
    return 16 + ((elf_address - 16) & (alignment - 1));
}

/*
 * Pointer authentication signs a return address in the bits that addresses do not use. How many those are
 * depends on the kernel's build, and shows in where it puts a main thread's stack: at the very top.
 */
static inline __u64 arch_strip_signature(__u64 word, __u64 main_stack)
{
    __u64 mask = main_stack;

    for (int shift = 1; shift < 64; shift *= 2)
        mask |= mask >> shift;
    return word & mask;
}

/* A return probe's trampoline is a breakpoint. */
#define ARCH_TRAMPOLINE_END 0

static inline __u64 arch_pushed_by_trampoline(__u64 offset __attribute__((unused)))
{
    return 0;
}

#define ARCH_LONGEST_INSTRUCTION 4

#ifdef __bpf__

#include "vmlinux/arm64.h"

/* A probe's context begins with a `struct registers`. */
#define ARCH_HAS_REGISTERS_IN_CONTEXT

static __always_inline void arch_read_registers(struct registers *registers, const struct pt_regs *saved)
{
    bpf_probe_read_kernel(registers, sizeof(*registers), saved);
}

/* Returns REGISTER_PHP_OPLINE. */
static __always_inline __u64 arch_php_opline(const struct pt_regs *saved)
{
    return saved->regs[REGISTER_PHP_OPLINE];
}

static __always_inline bool arch_is_32_bit(const struct pt_regs *saved)
{
    return saved->pstate & 0x10; /* PSR_MODE32_BIT */
}

/*
 * A program sets the register without telling the kernel, which saves it at each switch. So between an exec
 * and the first switch after the C library has started, this is out of date.
 */
static __always_inline __u64 arch_thread_pointer(const struct task_struct *task)
{
    return task->thread.uw.tp_value;
}

/* Whether `self` is the thread's pthread_t.
 * That structure ends at the thread pointer, and its size varies. */
static __always_inline bool arch_is_pthread(__u64 self, __u64 thread_pointer)
{
    return self && thread_pointer - self <= 4096;
}

static __always_inline __u64 arch_result(const struct pt_regs *saved)
{
    return saved->regs[REGISTER_RESULT];
}

/* At a system call's entry. */
static __always_inline __u64 arch_syscall_argument(const struct pt_regs *saved, __u32 index)
{
    return saved->regs[index];
}

static __always_inline __u64 arch_stack_pointer(const struct pt_regs *saved)
{
    return saved->sp;
}

static __always_inline __u64 arch_program_counter(const struct pt_regs *saved)
{
    return saved->pc;
}

static __always_inline __u64 arch_code_address(__u64 word)
{
    return arch_strip_signature(word, bpf_get_current_task_btf()->mm->start_stack);
}

/* At a function's entry, or at a return instruction. */
static __always_inline __u64 arch_return_address(const struct pt_regs *saved)
{
    return arch_code_address(saved->regs[REGISTER_LR]);
}

/* At a function's first instruction. */
static __always_inline void arch_read_caller(__u64 *caller, const struct registers *registers)
{
    *caller = arch_code_address(registers->value[REGISTER_LR]);
}

/* The same in the kernel. A kretprobe on the function may have swapped the link register already. */
static __always_inline __u64 arch_kernel_caller(const struct pt_regs *saved, const struct task_struct *task)
{
    const __u64 fp = BPF_CORE_READ(saved, regs[REGISTER_FP]), link = BPF_CORE_READ(saved, regs[REGISTER_LR]);

    if (!bpf_core_field_exists(struct kretprobe_instance, ret_addr))
        return link;

    const struct llist_node *node = BPF_CORE_READ(task, kretprobe_instances.first);
    const struct kretprobe_instance *newest = KERNEL_CONTAINER(node, struct kretprobe_instance, llist);
    return node && (__u64)BPF_CORE_READ(newest, fp) == fp ? (__u64)BPF_CORE_READ(newest, ret_addr) : link;
}

#define ARCH_NR_MREMAP 216

static __always_inline bool arch_is_in_any_syscall(const struct pt_regs *saved)
{
    return saved->syscallno >= 0;
}

/* Whether the thread is in that system call, and with which arguments. */
static __always_inline bool arch_is_in_syscall(const struct pt_regs *saved, __u32 number, __u64 arguments[5])
{
    bpf_probe_read_kernel(arguments, 5 * sizeof(*arguments), saved);
    return (__u32)saved->syscallno == number && !arch_is_32_bit(saved);
}

/* Where Go code keeps the current goroutine. */
static __always_inline __u64 arch_go_register(const struct pt_regs *saved)
{
    return saved->regs[REGISTER_GOROUTINE];
}

/* From the thread pointer to the nth nearest thread-local word, counting from 1. */
#define ARCH_TLS_WORD(n) (sizeof(__u64) * ((n) + 1))

/*
 * Whether the C library made a Go thread. Without cgo a thread has no thread pointer, or the main thread's;
 * and its stack is in Go's heap, far from whatever would bound a stack of the C library's.
 */
#define ARCH_GO_HAS_CGO(thread_pointer, m, room_above_stack) \
    ((thread_pointer) && (room_above_stack) < 1 << 30)

/* Where the pointer to a thread's vector of thread-local blocks is, from the thread pointer. */
#define ARCH_DTV_OFFSET(is_musl) ((is_musl) ? -sizeof(__u64) : 0)

/* The blocks that every thread has from its start lie just above the thread pointer. No linker puts a
 * program, and so its heap, as low as this. */
static __always_inline bool arch_is_tls_offset(__u64 word)
{
    return word < 2 << 20;
}

/* The start of the ucontext that the kernel builds for a signal handler. */
struct signal_context {
    __u64 flags;
    __u64 link;
    __u64 stack_base;
    __u64 stack_flags;
    __u64 stack_size;
    __u64 mask_and_padding[17];
    __u64 fault_address;
    __u64 other_registers[31];
    __u64 sp;
};

/* How far below the top of an alternate stack that can lie. The vector registers between take 4 KiB, and up
 * to 9 more with SVE. */
#define ARCH_SIGNAL_FRAME_REACH (16 * 1024)

#endif
