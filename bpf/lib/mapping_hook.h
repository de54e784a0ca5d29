/*
 * Sees code being put into an address space, before it can run.
 *
 * The kernel has no perf record and no tracepoint for mremap(), and a hook on system calls would slow every
 * one on the machine. But an address space is a maple tree of VMAs, and each store in such a tree has a
 * tracepoint.
 */
#pragma once

#include "bpf/abi/code_move.h"
#include "bpf/lib/events.h"

#define MREMAP_FIXED 2

struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, MAX_CODE_MOVES);
    __type(value, struct code_move);
} code_moves SEC(".maps");

static __always_inline bool is_watched(__u32 pid)
{
    return pid &&
           (settings.target.kind == TARGET_EVERYTHING || settings.target.maps_everything || is_followed(pid));
}

/* Besides the moved VMA, a call stores the pieces of any that it splits: at the source, and at a fixed
 * target. */
static __always_inline void note_move(const struct vm_area_struct *vma, __u32 pid, const __u64 *arguments)
{
    const __u64 source = arguments[0], size = arguments[2], flags = arguments[3], target = arguments[4];
    struct code_move move = {
        .time = bpf_ktime_get_ns(),
        .pid = pid,
        .source = source,
        .start = BPF_CORE_READ(vma, vm_start),
        .end = BPF_CORE_READ(vma, vm_end),
        .file_page = BPF_CORE_READ(vma, vm_pgoff),
    };

    if (flags & MREMAP_FIXED) {
        move.start = move.start > target ? move.start : target;
        move.end = move.end < target + size ? move.end : target + size;
        move.source += move.start - target;
        move.file_page = SAME_PAGE_AS_SOURCE;
    }
    /* Wakes user space at once, since a copy of a file's code can be recognized only while its process
     * lives. */
    if (move.start < move.end && !bpf_map_push_elem(&code_moves, &move, BPF_ANY))
        wake_user_space();
}

/* The child of a vfork() maps code into its parent too, but only it gets a record. The parent gets no
 * names. */
static __always_inline void tell_owner(const struct vm_area_struct *vma, const struct task_struct *task)
{
    if (!bpf_core_field_exists(task->mm->owner) || !task->mm->owner || task->mm->owner->tgid == task->tgid)
        return;

    const struct code_move move = {
        .time = bpf_ktime_get_ns(),
        .pid = raw_task_pid(BPF_CORE_READ(task, mm, owner)),
        .start = BPF_CORE_READ(vma, vm_start),
        .end = BPF_CORE_READ(vma, vm_end),
    };
    if (is_watched((__u32)move.pid))
        bpf_map_push_elem(&code_moves, &move, BPF_ANY);
}

SEC("raw_tp/ma_write")
int on_vma_store(const __u64 *arguments)
{
    const struct ma_state *store = (void *)arguments[1];
    const struct vm_area_struct *vma = (void *)arguments[3];
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 call[5];

    if (!bpf_core_field_exists(store->tree) || !bpf_core_field_exists(vma->vm_flags) || !vma || !task->mm)
        return 0;

    const __u32 pid = task_pid(task);
    if (!is_watched(pid) || BPF_CORE_READ(store, tree) != &task->mm->mm_mt ||
        !(BPF_CORE_READ(vma, vm_flags) & VM_EXEC))
        return 0;

    const bool is_move =
        arch_is_in_syscall((const struct pt_regs *)bpf_task_pt_regs(task), ARCH_NR_MREMAP, call);
    struct target_state *state = shared_state();
    tell_owner(vma, task);
    if (is_move)
        note_move(vma, pid, call);
    /* Not for new anonymous memory, which a JIT compiler maps all the time. */
    if (state && (is_move || BPF_CORE_READ(vma, vm_file)))
        __sync_fetch_and_add(&state->mapping_epochs[pid % MAPPING_EPOCHS], 1);
    return 0;
}
