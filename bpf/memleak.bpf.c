/* Feeds the table of outstanding allocations: from probes on an allocator, or from the kernel's tracepoints.
 */
#define UPROBE_MAY_SLEEP 0
#include "bpf/lib/allocations.h"
#include "bpf/probe/probes.h"
#include "vmlinux/memory.h"

#define MAP_FIXED 0x10
#define MAP_FAILED (~0ULL)
#define KMALLOC_MAX_CACHE_SIZE (2ULL * ARCH_PAGE_SIZE)

/* A thread's outermost call of an allocator. Those that it makes itself do not count. */
struct pending_call {
    __u64 entry_sp; /* 0 if there is none */
    __u64 space;
    __u64 time; /* of the entry, if it unmaps() */
    __u64 arguments[4];
    enum allocator_call kind;
    bool is_kept;
    bool has_old;
    struct allocation new;
    struct allocation old; /* of a realloc() or mremap(), which may fail */
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct pending_call);
} pending_calls SEC(".maps");

/* The address spaces that an exec has replaced. User space drops their allocations. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 16384);
    __type(key, __u64);
    __type(value, bool);
} replaced_spaces SEC(".maps");

static __always_inline __u64 space_of(const struct task_struct *task, __u64 execs_ago)
{
    return key_mix(key_mix(task->group_leader->start_time, (__u32)task->tgid),
                   task->self_exec_id - execs_ago);
}

SEC("raw_tp/sched_process_exec")
int on_exec(const __u64 *arguments __attribute__((unused)))
{
    const struct task_struct *task = bpf_get_current_task_btf();

    if (is_target(task))
        bpf_map_update_elem(&replaced_spaces, &(__u64){space_of(task, 1)}, &(bool){true}, BPF_ANY);
    return 0;
}

static __always_inline bool is_mapping(enum allocator_call kind)
{
    return kind == CALL_MMAP || kind == CALL_MREMAP;
}

/* Whether the call takes away the range that its first two arguments give. */
static __always_inline bool unmaps(const struct pending_call *call)
{
    return call->kind == CALL_MREMAP || (call->kind == CALL_MMAP && call->arguments[3] & MAP_FIXED);
}

static __always_inline __u64 size_asked(const struct pending_call *call)
{
    switch (call->kind) {
    case CALL_CALLOC:
        return call->arguments[0] * call->arguments[1];
    case CALL_MEMALIGN:
    case CALL_REALLOC:
        return call->arguments[1];
    case CALL_POSIX_MEMALIGN:
        return call->arguments[2];
    case CALL_MMAP:
        return whole_pages(call->arguments[1]);
    case CALL_MREMAP:
        return whole_pages(call->arguments[2]);
    default:
        return call->arguments[0];
    }
}

/*
 * An operator new that throws is never seen to end. So it gives way to any allocation below it: the one that
 * does its work, or the exception's own.
 */
static __always_inline bool is_nested(const struct pending_call *call, enum allocator_call kind, __u64 sp)
{
    if (call->kind == CALL_NEW)
        return sp < call->entry_sp && is_mapping(kind);
    return sp <= call->entry_sp;
}

/* These two are global, so that the verifier goes through each once. Returns whether a stack is needed. */
__noinline bool begin_call(struct pending_call *call)
{
    if (!call)
        return false;

    const struct allocation_key old = {call->space, call->arguments[0]};

    if (unmaps(call))
        call->time = bpf_ktime_get_ns();
    /* Now, since another thread may be given the address before this call returns. */
    call->has_old = call->kind == CALL_MREMAP
                        ? take_out_mapping(&old, call->arguments[1], call->time, &call->old)
                        : call->kind == CALL_REALLOC && take_out(&allocations, &old, &call->old);
    /* A mapping needs its true size, to be cut. One that cannot be touched only reserves addresses. */
    call->is_kept =
        weigh(&call->new, size_asked(call), is_mapping(call->kind) ? 0 : allocation_settings.sample_bytes) &&
        (call->kind != CALL_MMAP || (__u32)call->arguments[2]);
    return call->is_kept;
}

__noinline int end_call(struct pending_call *call, __u64 address)
{
    if (!call)
        return 0;

    call->entry_sp = 0;
    if (is_mapping(call->kind) && address == MAP_FAILED)
        address = 0;
    if (call->kind == CALL_POSIX_MEMALIGN &&
        ((__u32)address || bpf_probe_read_user(&address, sizeof(address), (void *)call->arguments[0])))
        address = 0;
    if (call->has_old && !address && call->kind == CALL_MREMAP)
        put(&mappings, &(struct allocation_key){call->space, call->arguments[0]}, &call->old);
    else if (call->has_old && !address && call->arguments[1])
        put(&allocations, &(struct allocation_key){call->space, call->arguments[0]}, &call->old);
    else if (call->has_old)
        release_stack(&call->old);
    if (!address || !call->is_kept)
        release_stack(&call->new);
    else if (is_mapping(call->kind))
        note_allocation(&mappings, call->space, address, &call->new);
    else
        note_allocation(&allocations, call->space, address, &call->new);
    return 0;
}

static __always_inline void on_probe(const struct hit *hit, struct stack_source source)
{
    const enum allocator_call kind = hit->site->pair;

    if (hit->hook != BY_UPROBE)
        return;

#ifdef ARCH_HAS_REGISTERS_IN_CONTEXT
    /* A copy would take half of BPF's stack. */
    const volatile __u64 *value = hit->context;
#else
    struct registers registers;
    const __u64 *value = registers.value;

    arch_read_registers(&registers, hit->context);
#endif
    const __u64 sp = value[REGISTER_SP] + hit->site->move.lowered, space = space_of(hit->task, 0);

    if (kind == CALL_FREE) {
        note_free(space, value[REGISTER_ARGUMENT_1]);
        return;
    }
    if (kind == CALL_MUNMAP) {
        note_unmapping(space, value[REGISTER_ARGUMENT_1], value[REGISTER_ARGUMENT_2], ~0ULL);
        return;
    }

    struct pending_call *call =
        bpf_task_storage_get(&pending_calls, hit->task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!call) {
        count_own(ALLOCATIONS_HITS_SKIPPED, 1);
        return;
    }
    if (hit->site->role != ROLE_SAVE_ENTRY) {
        const __u64 result = value[REGISTER_RESULT];

        if (hit->site->is_return ? value[REGISTER_SP] != call->entry_sp + ARCH_POPPED_BY_RETURN
                                 : sp != call->entry_sp || call->kind != CALL_NEW)
            return;
        if (result != MAP_FAILED && unmaps(call) && !call->has_old)
            note_unmapping(space, call->arguments[0], call->arguments[1], call->time);
        end_call(call, result);
        return;
    }
    if (call->space == space && is_nested(call, kind, sp))
        return;
    if (call->entry_sp)
        release_stack(&call->new);
    call->entry_sp = sp;
    call->space = space;
    call->kind = kind;
    call->arguments[0] = value[REGISTER_ARGUMENT_1];
    call->arguments[1] = value[REGISTER_ARGUMENT_2];
    call->arguments[2] = value[REGISTER_ARGUMENT_3];
    call->arguments[3] = value[REGISTER_ARGUMENT_4];
    if (begin_call(call))
        call->new.stack = hold_stack(source, hit->task);
}

static __always_inline int on_kernel_allocation(void *context, __u64 address, __u64 size)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct allocation allocation;

    if (!address || !size || !is_target(task) || !weigh(&allocation, size, allocation_settings.sample_bytes))
        return 0;
    allocation.stack = hold_stack((struct stack_source){.context = context}, task);
    note_allocation(&allocations, SPACE_KERNEL, address, &allocation);
    return 0;
}

/* Any task may free what a target has allocated. */
static __always_inline int on_kernel_free(__u64 address)
{
    return is_active() ? note_free(SPACE_KERNEL, address) : 0;
}

SEC("raw_tp/kmalloc")
int on_kmalloc(__u64 *arguments)
{
    /* A larger one is in no slab, and has been counted as pages. */
    return arguments[3] > KMALLOC_MAX_CACHE_SIZE
               ? 0
               : on_kernel_allocation(arguments, arguments[1], arguments[3]);
}

SEC("raw_tp/kfree")
int on_kfree(const __u64 *arguments)
{
    return on_kernel_free(arguments[1]);
}

SEC("raw_tp/kmem_cache_alloc")
int on_cache_alloc(__u64 *arguments)
{
    const struct kmem_cache *cache = (void *)arguments[2];

    return on_kernel_allocation(arguments, arguments[1], BPF_CORE_READ(cache, size));
}

SEC("raw_tp/kmem_cache_free")
int on_cache_free(const __u64 *arguments)
{
    return on_kernel_free(arguments[1]);
}

SEC("raw_tp/percpu_alloc_percpu")
int on_percpu_alloc(__u64 *arguments)
{
    return on_kernel_allocation(arguments, arguments[7], arguments[3]);
}

SEC("raw_tp/percpu_free_percpu")
int on_percpu_free(const __u64 *arguments)
{
    return on_kernel_free(arguments[2]);
}

/*
 * A process's own memory is movable, and so is the page cache. But fresh memory is zeroed, a huge page keeps
 * off the reserves, and a copy on write is made in a fault and, unlike reading ahead, may warn if it fails.
 */
static __always_inline bool is_user_page(struct task_struct *task, __u32 flags)
{
    return flags & GFP_MOVABLE && task->mm &&
           (flags & (GFP_ZERO | GFP_NOMEMALLOC) ||
            (!(flags & GFP_NOWARN) &&
             !arch_is_in_any_syscall((const struct pt_regs *)bpf_task_pt_regs(task))));
}

/* A block may be given back a page at a time, so each page is entered by itself. */
struct block {
    __u64 first_page;
    struct allocation each;
};

static __always_inline __u64 page_in(const struct block *block, __u32 index)
{
    return block->first_page + (__u64)index * bpf_core_type_size(struct page);
}

static long add_page(__u32 index, struct block *block)
{
    note_allocation(&allocations, SPACE_PAGES, page_in(block, index), &block->each);
    return 0;
}

static long free_page(__u32 index, struct block *block)
{
    note_free(SPACE_PAGES, page_in(block, index));
    return 0;
}

/* What a process held as it exited stays in the report, as it does with probes. */
static long keep_page(__u32 index, struct block *block)
{
    struct allocation_key key = {SPACE_PAGES, page_in(block, index)};

    if (take_out(&allocations, &key, &block->each)) {
        key.space = block->each.time;
        put(&allocations, &key, &block->each);
    }
    return 0;
}

SEC("raw_tp/mm_page_alloc")
int on_page_alloc(__u64 *arguments)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct block block = {.first_page = arguments[0]};
    const __u32 pages = 1U << (arguments[1] & 31);

    if (!block.first_page || !is_target(task) ||
        (allocation_settings.user_pages && !is_user_page(task, (__u32)arguments[2])) ||
        !weigh(&block.each, ARCH_PAGE_SIZE, allocation_settings.sample_bytes))
        return 0;
    block.each.is_shared = pages > 1;
    block.each.stack = hold_stack((struct stack_source){.context = arguments}, task);
    bpf_loop(pages, add_page, &block, 0);
    return 0;
}

SEC("raw_tp/mm_page_free")
int on_page_free(const __u64 *arguments)
{
    const struct task_struct *task = bpf_get_current_task_btf();
    struct block block = {.first_page = arguments[0]};
    const __u32 pages = 1U << (arguments[1] & 31);

    if (allocation_settings.user_pages && task->flags & PF_EXITING && is_target(task))
        bpf_loop(pages, keep_page, &block, 0);
    else if (is_active())
        bpf_loop(pages, free_page, &block, 0);
    return 0;
}
