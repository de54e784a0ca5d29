/* Copies the used part of a thread's user stack. `other` is as for read_user(). */
#pragma once

#include "bpf/lib/events.h"
#include "bpf/runtimes/runtimes.h"

/* How many of a section's stack_bytes a copy may fill. The workspace is a page longer, for the verifier's
 * sake. */
#define COPY_CAPACITY ((__u64)settings.stack.max_bytes + ARCH_RED_ZONE)

struct copy_cursor {
    struct task_struct *other;
    struct stack_section *stacks;
    __u64 next;
    __u64 end;
};

/* A page that cannot be read is skipped, not the end: an untouched local array leaves a hole in mid-stack. */
static long copy_next_page(__u32 turn __attribute__((unused)), struct copy_cursor *cursor)
{
    struct stack_copy *copy = &cursor->stacks->user;
    const __u64 address = cursor->next;
    __u64 size = ARCH_PAGE_SIZE - address % ARCH_PAGE_SIZE, used = copy->size, last = copy->span_count - 1;

    if (address >= cursor->end)
        return 1;
    if (size > cursor->end - address)
        size = cursor->end - address;
    OPAQUE(size);
    OPAQUE(used);
    if (size > ARCH_PAGE_SIZE || used > COPY_CAPACITY)
        return 1;
    cursor->next += size;
    if (!read_user(cursor->other, cursor->stacks->stack_bytes + used, (__u32)size, address))
        return 0;

    OPAQUE(last);
    if (last < MAX_STACK_SPANS && copy->spans[last].address + copy->spans[last].size == address) {
        copy->spans[last].size += size;
    } else {
        __u64 fresh = copy->span_count;

        OPAQUE(fresh);
        if (fresh >= MAX_STACK_SPANS) {
            copy->limit = address;
            return 1;
        }
        copy->spans[fresh] = (struct stack_span){.address = address, .size = size};
        copy->span_count++;
    }
    copy->size += (__u32)size;
    return 0;
}

/* Adds to the copy the stack from `sp` up to `top` (0 if unknown), or as much as there is room for. */
static __always_inline void copy_stack(struct task_struct *other, struct stack_section *stacks, __u64 sp,
                                       __u64 top)
{
    struct stack_copy *copy = &stacks->user;
    struct copy_cursor cursor = {.other = other, .stacks = stacks, .next = sp - ARCH_RED_ZONE};

    cursor.end = cursor.next + COPY_CAPACITY - copy->size;
    if (top && top <= cursor.end) {
        cursor.end = top;
        copy->top = top;
    } else {
        copy->limit = cursor.end;
        copy->beyond_limit = top ? top - cursor.end : 0;
    }
    bpf_loop(settings.stack.max_bytes / ARCH_PAGE_SIZE + 3, copy_next_page, &cursor, 0);
}

struct signal_search {
    struct task_struct *other;
    __u64 base;
    __u64 size;
    __u64 interrupted_sp;
};

/* The kernel does not keep where it put a signal's context, but the context names the stack that it is on. */
static long look_for_signal_context(__u32 turn, struct signal_search *search)
{
    const __u64 top = (search->base + search->size) & -(__u64)ARCH_STACK_ALIGNMENT;
    const __u64 address = top - sizeof(struct signal_context) / ARCH_STACK_ALIGNMENT * ARCH_STACK_ALIGNMENT -
                          (__u64)(turn + 1) * ARCH_STACK_ALIGNMENT;
    const struct signal_context *context = (const struct signal_context *)address;
    __u64 stack[3]; /* base, flags, size */

    if (address < search->base ||
        !read_user(search->other, stack, sizeof(stack), (__u64)&context->stack_base))
        return address < search->base;
    if (stack[0] != search->base || stack[2] != search->size)
        return 0;
    read_user(search->other, &search->interrupted_sp, sizeof(search->interrupted_sp), (__u64)&context->sp);
    return 1;
}

static __always_inline void copy_user_stack(struct task_struct *other, struct stack_section *stacks,
                                            const struct task_struct *task)
{
    struct stack_copy *copy = &stacks->user;
    struct signal_search signal = {.other = other, .base = task->sas_ss_sp, .size = task->sas_ss_size};
    __u64 sp = copy->registers.value[REGISTER_SP];

    copy->runtimes = (struct runtime_stacks){0};

    /* A handler on the alternate stack was called from another stack, and both are needed. */
    if (sp - signal.base < signal.size) {
        copy_stack(other, stacks, sp, signal.base + signal.size);
        copy->top = 0;
        bpf_loop(ARCH_SIGNAL_FRAME_REACH / ARCH_STACK_ALIGNMENT, look_for_signal_context, &signal, 0);
        if (!signal.interrupted_sp)
            return;
        sp = signal.interrupted_sp;
    }

    struct stack_region current = {sp, stack_top(task, sp)};
    const struct stack_region second = plan_runtime_stacks(other, copy, task, &current);

    copy_stack(other, stacks, current.sp, current.top);
    if (second.sp && second.sp != second.top && !copy->limit) {
        copy_stack(other, stacks, second.sp, second.top);
        copy->top = 0; /* the root may be on either */
    }
}
