/*
 * Has the kernel walk the user stack by frame pointer, and turn each address into a build id and a file
 * offset.
 *
 * The build-id stack map holds one stack per bucket, and a stack that collides has to be sent whole instead.
 * But with interrupts off the kernel looks up build ids only once per event: a second try gives raw
 * addresses. So the collision is detected beforehand, from a plain stack map that has the same buckets.
 */
#pragma once

#include "bpf/lib/events.h"
#include "bpf/lib/user_memory.h"

#define NOBODY 0
#define NOT_TO_BE_USED (~0U)

/* User space gives all three the same number of entries, a power of two. */
struct {
    __uint(type, BPF_MAP_TYPE_STACK_TRACE);
    __uint(map_flags, BPF_F_STACK_BUILD_ID);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, MAX_CHAIN_FRAMES * sizeof(struct bpf_stack_build_id));
} build_id_stacks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_STACK_TRACE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, MAX_CHAIN_FRAMES * sizeof(__u64));
} address_stacks SEC(".maps");

/* The pid that filled each bucket. In another process the same addresses may be in other files. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} bucket_owners SEC(".maps");

/* Returns the stack's id in build_id_stacks, or a negative number. */
static __always_inline long store_in_map(void *context, __u64 pid)
{
    const long bucket = bpf_get_stackid(context, &address_stacks, BPF_F_USER_STACK);
    __u64 *owner = bucket < 0 ? NULL : bpf_map_lookup_elem(&bucket_owners, &(__u32){(__u32)bucket});

    if (!owner || (__sync_val_compare_and_swap(owner, NOBODY, pid) != NOBODY && *owner != pid))
        return -EEXIST;

    const long id = bpf_get_stackid(context, &build_id_stacks, BPF_F_USER_STACK);
    if (id < 0) /* the mappings have changed, or a lookup could not take mmap_lock */
        *owner = NOT_TO_BE_USED;
    return id;
}

static __always_inline void take_chain_addresses(void *context, struct frame_chain *chain)
{
    const long size = bpf_get_stack(context, chain->addresses, sizeof(chain->addresses), BPF_F_USER_STACK);

    chain->count = size > 0 ? (__u32)size / sizeof(chain->addresses[0]) : 0;
}

struct chain_check {
    struct frame_chain *chain;
    __u64 program_start;
    __u64 program_end;
};

static long hide_if_data(__u32 turn, const struct chain_check *check)
{
    __u64 depth = turn + 1;

    OPAQUE(depth);
    if (depth >= MAX_CHAIN_FRAMES || depth >= check->chain->count)
        return 1;

    /* A forked child may not have touched its program's pages yet, and then they cannot be read. */
    const __u64 call = check->chain->addresses[depth] - 1;
    if ((call < check->program_start || call >= check->program_end) && !read_user(NULL, &(char){0}, 1, call))
        check->chain->addresses[depth] = NOT_AN_ADDRESS;
    return 0;
}

/* Without frame pointers the walk can stray into data, which a tool that knows no mappings would print. */
static __always_inline void hide_data_in_chain(struct frame_chain *chain, const struct task_struct *task)
{
    bpf_loop(MAX_CHAIN_FRAMES, hide_if_data,
             &(struct chain_check){chain, task->mm->start_code, task->mm->end_code}, 0);
}

/* Returns how many bytes of `chain` are in use then. A program that may sleep is not allowed a stack map. */
static __always_inline __u32 take_chain_build_ids(void *context, struct frame_chain *chain, __u32 pid,
                                                  bool may_sleep)
{
    chain->stack_id = may_sleep ? -1 : (__s32)store_in_map(context, pid);
    if (chain->stack_id >= 0)
        return offsetof(struct frame_chain, frames);

    const long size =
        bpf_get_stack(context, chain->frames, sizeof(chain->frames), BPF_F_USER_STACK | BPF_F_USER_BUILD_ID);
    return offsetof(struct frame_chain, frames) + (size > 0 ? (__u32)size : 0);
}
