/*
 * Sends the part of a deep stack that its record has no room for. It goes straight into the ring buffer, so
 * no workspace has to be large enough for it.
 */
#pragma once

#include "bpf/lib/stack_copy.h"

struct page_cursor {
    struct task_struct *other;
    struct stack_copy *copy;
};

static __always_inline long send_outer_page(struct task_struct *other, __u32 turn, struct stack_copy *copy)
{
    struct outer_page *page = bpf_ringbuf_reserve(&events, sizeof(*page), 0);

    if (!page) {
        copy->outer_id = 0;
        return 1;
    }
    page->type = RECORD_OUTER_PAGE;
    page->id = copy->outer_id;
    page->address = (copy->limit / ARCH_PAGE_SIZE + turn) * ARCH_PAGE_SIZE;
    page->is_readable = read_user(other, page->bytes, sizeof(page->bytes), page->address);
    bpf_ringbuf_submit(page, BPF_RB_NO_WAKEUP);
    return 0;
}

static long send_own_page(__u32 turn, const struct page_cursor *cursor)
{
    return send_outer_page(NULL, turn, cursor->copy);
}

static long send_others_page(__u32 turn, const struct page_cursor *cursor)
{
    return send_outer_page(cursor->other, turn, cursor->copy);
}

/*
 * Returns how many pages to send, which is all of them or none. A quarter of the buffer is left, since it is
 * better to cut a stack than to lose one. Global, as is the next, so that the verifier goes through it once.
 */
__noinline __u32 plan_outer_pages(struct stack_copy *copy, __u64 false_top)
{
    if (!copy || copy->beyond_limit - 1 >= settings.stack.outer_bytes)
        return 0;

    const __u64 top = copy->limit + copy->beyond_limit;
    if (top == false_top || bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) + copy->size + copy->beyond_limit >
                                bpf_ringbuf_query(&events, BPF_RB_RING_SIZE) / 4 * 3)
        return 0;
    /* Two CPUs may read the same time, and forked workers have their stacks at the same addresses. */
    copy->outer_id = bpf_ktime_get_ns() << 16 | bpf_get_smp_processor_id();
    return (__u32)((top - 1) / ARCH_PAGE_SIZE - copy->limit / ARCH_PAGE_SIZE + 1);
}

__noinline int send_own_outer_pages(struct stack_copy *copy, __u64 false_top)
{
    if (copy)
        bpf_loop(plan_outer_pages(copy, false_top), send_own_page, &(struct page_cursor){.copy = copy}, 0);
    return 0;
}

/* `other` is as for read_user(). */
static __always_inline void send_outer_pages(struct task_struct *other, struct stack_copy *copy,
                                             const struct task_struct *task)
{
    /* A main thread's control block is not above its stack. So what seems to end there is a coroutine's
     * stack, whose true end is far nearer. */
    const __u64 false_top = task->pid == task->tgid ? arch_thread_pointer(task) : 0;

    if (other)
        bpf_loop(plan_outer_pages(copy, false_top), send_others_page, &(struct page_cursor){other, copy}, 0);
    else
        send_own_outer_pages(copy, false_top);
}
