/* Copies the used part of a thread's user stack. `other` is as for read_user(). */
#pragma once

#include "bpf/lib/events.h"
#include "bpf/runtimes/runtimes.h"

struct copy_cursor {
    struct task_struct *other;
    struct stack_section *stacks;
    __u64 next;
    __u64 end;
};

/* A page that cannot be read is skipped, not the end: an untouched local array leaves a hole in mid-stack. */
static __always_inline long copy_next_page(struct task_struct *other, struct copy_cursor *cursor)
{
    struct stack_copy *copy = &cursor->stacks->user;
    const __u64 address = cursor->next;
    __u64 size = ARCH_PAGE_SIZE - address % ARCH_PAGE_SIZE, used = copy->size, last = copy->span_count - 1;

    if (address >= cursor->end)
        return 1;

    const struct stack_span *gap = &copy->gaps[copy->gaps_passed % MAX_LARGE_FRAMES];
    if (address == gap->address && copy->gaps_passed < copy->gap_count) {
        cursor->next += gap->size;
        copy->gaps_passed++;
        return 0;
    }
    if (size > cursor->end - address)
        size = cursor->end - address;
    OPAQUE(size);
    OPAQUE(used);
    if (size > ARCH_PAGE_SIZE || used > COPY_CAPACITY)
        return 1;
    cursor->next += size;
    if (!read_user(other, cursor->stacks->stack_bytes + used, (__u32)size, address))
        return 0;

    OPAQUE(last);
    if (last < MAX_STACK_SPANS && copy->spans[last].address + copy->spans[last].size == address) {
        copy->spans[last].size += size;
    } else {
        __u64 fresh = copy->span_count;

        OPAQUE(fresh);
        if (fresh >= MAX_STACK_SPANS) {
            copy->limit = address;
            copy->beyond_limit = 0;
            return 1;
        }
        copy->spans[fresh] = (struct stack_span){.address = address, .size = size};
        copy->span_count++;
    }
    copy->size += (__u32)size;
    return 0;
}

/* Makes a gap of a large frame's inside if the copy would run into it, and moves the copy's end up as far. */
static __always_inline long try_large_frame(struct task_struct *other, __u32 turn, struct copy_cursor *cursor)
{
    struct stack_copy *copy = &cursor->stacks->user;
    const struct target_state *state = shared_state();
    __u64 set = large_frame_set_of(copy->full_top);

    OPAQUE(set);
    if (!state)
        return 1;

    const struct large_frame *frame =
        &state->large_frames[set % LARGE_FRAME_SETS].frames[turn % MAX_LARGE_FRAMES];
    struct stack_span *gap = &copy->gaps[copy->gap_count % MAX_LARGE_FRAMES];

    *gap = frame->inside;
    if (gap->address - cursor->next >= cursor->end - cursor->next ||
        read_user_word(other, frame->return_slot) != frame->return_address)
        return 0;
    cursor->next = gap->address + gap->size;
    cursor->end += gap->size;
    copy->gap_count++;
    return 0;
}

/* A global function may not refer to a helper that sleeps, even in dead code, so each step comes twice. */
static long copy_own_page(__u32 turn __attribute__((unused)), struct copy_cursor *cursor)
{
    return copy_next_page(NULL, cursor);
}

static long copy_others_page(__u32 turn __attribute__((unused)), struct copy_cursor *cursor)
{
    return copy_next_page(cursor->other, cursor);
}

static long try_own_frame(__u32 turn, struct copy_cursor *cursor)
{
    return try_large_frame(NULL, turn, cursor);
}

static long try_others_frame(__u32 turn, struct copy_cursor *cursor)
{
    return try_large_frame(cursor->other, turn, cursor);
}

static __always_inline void copy_pages(struct task_struct *other, struct stack_section *stacks, __u64 sp,
                                       __u64 top, bool may_have_gaps)
{
    struct stack_copy *copy = &stacks->user;
    struct copy_cursor cursor = {.other = other, .stacks = stacks, .next = sp - ARCH_RED_ZONE};

    cursor.end = cursor.next + COPY_CAPACITY - copy->size;
    if (may_have_gaps && settings.stack.outer_bytes && top - 1 >= cursor.end) {
        copy->full_top = top;
        bpf_loop(MAX_LARGE_FRAMES, other ? try_others_frame : try_own_frame, &cursor, 0);
        cursor.next = sp - ARCH_RED_ZONE;
    }
    if (top && top <= cursor.end) {
        cursor.end = top;
        copy->top = top;
    } else {
        copy->limit = cursor.end;
        copy->beyond_limit = top ? top - cursor.end : 0;
    }
    bpf_loop(settings.stack.max_bytes / ARCH_PAGE_SIZE + 3 + MAX_LARGE_FRAMES,
             other ? copy_others_page : copy_own_page, &cursor, 0);
    if (!other)
        copy->is_split = copy->span_count > 1 || copy->beyond_limit - 1 < settings.stack.outer_bytes;
}

/* Global, so that the verifier goes through it once. */
__noinline int copy_own_pages(__u32 number, __u64 sp, __u64 top, bool may_have_gaps)
{
    void *workspace = bpf_map_lookup_elem(&scratch, &number);

    if (workspace)
        copy_pages(NULL, stacks_in(workspace), sp, top, may_have_gaps);
    return 0;
}

/* Adds to the copy the stack from `sp` up to `top` (0 if unknown), or as much as there is room for. */
static __always_inline void copy_stack(struct task_struct *other, struct stack_section *stacks, __u64 sp,
                                       __u64 top, bool may_have_gaps)
{
    if (other)
        copy_pages(other, stacks, sp, top, may_have_gaps);
    else
        copy_own_pages(workspace_number(stacks), sp, top, may_have_gaps);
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
        copy_stack(other, stacks, sp, signal.base + signal.size, false);
        copy->top = 0;
        bpf_loop(ARCH_SIGNAL_FRAME_REACH / ARCH_STACK_ALIGNMENT, look_for_signal_context, &signal, 0);
        if (!signal.interrupted_sp)
            return;
        sp = signal.interrupted_sp;
    }

    struct stack_region current = {sp, stack_top(task, sp)};
    const struct stack_region second = plan_runtime_stacks(
        other, trailer_in((char *)stacks - settings.channel.stacks_offset), copy, task, &current);

    copy_stack(other, stacks, current.sp, current.top, true);
    if (second.sp && second.sp != second.top && !copy->limit) {
        copy_stack(other, stacks, second.sp, second.top, false);
        copy->top = 0; /* the root may be on either */
    }
}
