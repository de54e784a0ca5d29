/* Runs the interpreter in BPF: its memory reads, its builtins and its loop. */
#pragma once

#include "bpf/abi/probe_records.h"
#include "bpf/lib/targets.h"

const volatile struct probe_settings probe_settings;

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct vm_instruction);
} bytecode SEC(".maps");

/* The machine's state lies in the scratch slot, where the verifier does not try to follow its values. */
struct vm_run {
    struct probe_workspace *workspace;
    const struct probe_site *site;
    __u64 may_sleep;
};

static __always_inline __u64 bounded(__u64 index, __u64 count)
{
    OPAQUE(index);
    /* Each branch is another path for the verifier, which is most of the time that it takes to start. */
    if (__builtin_constant_p(count) && !(count & (count - 1)))
        return index & (count - 1);
    if (index >= count)
        index = 0;
    OPAQUE(index);
    return index;
}

#define VM_INLINE static __always_inline
#define VM_BOUND(index, count) bounded(index, count)
#define VM_HAS(first, last) (probe_settings.opcodes & ((2ULL << (last)) - (1ULL << (first))))

_Static_assert(OP_COUNT <= 64, "each opcode has a bit");

VM_INLINE bool is_kernel_address(__u64 address, enum vm_space space)
{
    return space == SPACE_ANY && (__s64)address < 0;
}

/* Only a program that may sleep can bring in a page that is not resident yet. */
VM_INLINE bool vm_read(void *context, void *to, __u32 size, __u64 address, enum vm_space space)
{
    const struct vm_run *run = context;

    if (is_kernel_address(address, space))
        return !bpf_probe_read_kernel(to, size, (const void *)address);
    if (run->may_sleep)
        return !bpf_copy_from_user(to, size, (const void *)address);
    return !bpf_probe_read_user(to, size, (const void *)address);
}

/* For an empty string, Linux 6.1 returns 0 and later ones 1. */
VM_INLINE bool vm_read_string(void *context, __u32 slot, __u64 address, __u64 array_size, enum vm_space space)
{
    const struct vm_run *run = context;
    const __u32 string_slot_size = probe_settings.string_slot_size;
    const __u32 size = (__u32)bounded(array_size ? array_size : string_slot_size, string_slot_size);

    if (!probe_settings.string_count)
        return false;

    char *to = run->workspace->string_slots + bounded(slot, probe_settings.string_count) * string_slot_size;
    const __u32 limit = size ? size + 1 : string_slot_size;
    if (is_kernel_address(address, space))
        return bpf_probe_read_kernel_str(to, limit, (const void *)address) >= 0;
    if (bpf_probe_read_user_str(to, limit, (const void *)address) >= 0)
        return true;
    if (!run->may_sleep)
        return false;

    /* A string lies on two pages at most. The second may well not exist. */
    bpf_copy_from_user(to, 1, (const void *)address);
    if (bpf_probe_read_user_str(to, limit, (const void *)address) >= 0)
        return true;
    bpf_copy_from_user(to, 1, (const void *)((address | (ARCH_PAGE_SIZE - 1)) + 1));
    return bpf_probe_read_user_str(to, limit, (const void *)address) >= 0;
}

VM_INLINE __u64 vm_builtin(void *context __attribute__((unused)), enum vm_builtin which)
{
    switch (which) {
    case BUILTIN_TID:
        return task_tid(bpf_get_current_task_btf());
    case BUILTIN_PID:
        return task_pid(bpf_get_current_task_btf());
    case BUILTIN_UID:
        return (__u32)bpf_get_current_uid_gid();
    case BUILTIN_GID:
        return bpf_get_current_uid_gid() >> 32;
    case BUILTIN_CPU:
        return bpf_get_smp_processor_id();
    default:
        return bpf_get_current_task();
    }
}

#include "bpf/probe/interpreter.h"

static long run_one_instruction(__u32 turn __attribute__((unused)), struct vm_run *run)
{
    struct vm_state *vm = &run->workspace->vm;

    if (vm->next >= run->site->instruction_count || vm->rejected)
        return 1;

    const struct vm_instruction *instruction =
        bpf_map_lookup_elem(&bytecode, &(__u32){run->site->first_instruction + vm->next});
    if (instruction)
        vm_step(run, vm, &run->workspace->probe.output, instruction);
    return 0;
}

/* Runs a site's program, once its inputs are set. False if the predicate rejects the event. */
static __always_inline bool run_program(struct probe_workspace *workspace, const struct probe_site *site,
                                        bool may_sleep)
{
    struct vm_run run = {.workspace = workspace, .site = site, .may_sleep = may_sleep};

    vm_start(&workspace->vm, &workspace->probe.output);
    bpf_loop(site->instruction_count, run_one_instruction, &run, 0);
    return !workspace->vm.rejected;
}
