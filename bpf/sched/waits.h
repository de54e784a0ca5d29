/* What is kept about each thread's waits, and how a wait becomes a weight. */
#pragma once

#include "bpf/abi/wait_settings.h"
#include "bpf/lib/counts.h"
#include "bpf/sched/run_queue.h"

#ifndef TIMES_RUNNING
#define TIMES_RUNNING false
#endif

#define NEVER (~0ULL)
#define MAX_FORMER_NAMES 4

const volatile struct wait_settings wait_settings;
volatile struct wait_window window = {NEVER, NEVER};

/* Not on the stack, which is short on Linux 6.1. */
static const struct weight no_weight;

/* Short waits in one state that no stack has been given yet. */
struct pending_time {
    struct weight weight;
    __u64 mark;
    __u64 ref; /* of the last stack that was given any */
};

struct thread {
    __u64 task;
    __u64 switches; /* that the task had made when its latest wait began */
    enum wait_state state;
    __u64 began; /* the start of the present wait */
    __u64 since; /* it is accounted for up to here; 0 if there is none. Whoever swaps it counts the time. */
    __u64 ref;   /* of its stack, if that was taken at switch-out */
    struct queue_wait queue;
    __u64 throttled; /* of the present wait, as far as it is accounted for */

#ifdef TAKES_WAKERS
    struct wakeup wakeup;
#endif

    /* These three with TIMES_RUNNING. */
    __u64 running_since; /* 0 if it is not running. Whoever swaps it adds the time to the next. */
    __u64 credit;        /* running time that no stack has been given yet */
    __u64 exit_ref;      /* for the credit that is left at its last switch */

    __u64 labels_key;
    __u64 period_start;
    __u32 period_waits;
    bool was_busy; /* in the period before */
    bool is_exiting;
    bool is_watched;     /* it has been a target ever since `switches` was set */
    bool has_new_labels; /* or a new name, since its pending time began */
    bool has_saved;      /* user space may hold a stack for it */
    struct pending_time pending[WAIT_STATE_COUNT - 1];

    __u32 former_name_count; /* renames by other threads during the present wait */
    struct {
        char name[NAME_SIZE];
        __u64 until;
    } former_names[MAX_FORMER_NAMES];
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct thread);
} threads SEC(".maps");

static __always_inline struct thread *known_thread(struct task_struct *task)
{
    return bpf_task_storage_get(&threads, task, NULL, 0);
}

static __always_inline struct thread *thread_of(struct task_struct *task)
{
    struct thread *thread = bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

    /* Linux 6.1 denies even storage that exists, while a preempted task has this CPU's lock on it. Such a
     * wait is counted later, by count_missed_waits(). */
    if (thread)
        thread->task = (__u64)task;
    else if (!task->bpf_storage)
        count_own(WAITS_WITHOUT_STORAGE, 1);
    return thread;
}

/* False if the thread has run unseen since its wait began. */
static __always_inline bool is_same_wait(const struct thread *thread, const struct task_struct *task)
{
    return thread->switches == switches_of(task);
}

/* Returns NOT_WAITING for a state that the user has not asked for. An idle kernel thread adds nothing to the
 * load. */
static __always_inline enum wait_state classify(__u32 task_state)
{
    const __u32 wanted = wait_settings.filter.task_states;
    const enum wait_state state =
        !task_state                                                                   ? WAIT_PREEMPTED
        : (task_state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE ? WAIT_UNINTERRUPTIBLE
                                                                                      : WAIT_SLEEPING;

    if (wanted != ANY_TASK_STATE && (wanted ? !(task_state & wanted) : task_state))
        return NOT_WAITING;
    return wait_settings.filter.wait_states >> state & 1 ? state : NOT_WAITING;
}

static __always_inline __u64 within_window(__u64 time)
{
    const __u64 start = window.start, end = window.end;

    return time < start ? start : time > end ? end : time;
}

static __always_inline __u64 length_so_far(const struct thread *thread, __u64 now)
{
    return within_window(now) - within_window(thread->began);
}

/* Measures the part of the present wait from `since` to `now`. A wait is one event, counted with its first
 * part. An unfinished wait can update the maximum length, but not the minimum. */
static __always_inline struct weight weigh(const struct thread *thread, __u64 since, __u64 now, bool is_over)
{
    const __u64 value = within_window(now) - within_window(since), length = length_so_far(thread, now);

    if (!value)
        return (struct weight){0};
    if (length < wait_settings.filter.shortest || length > wait_settings.filter.longest) {
        count(COUNTER_SEEN, value);
        count(COUNTER_FILTERED, value);
        return (struct weight){0};
    }
    return (struct weight){.value = value,
                           .events = value == length,
                           .min = is_over ? length : 0,
                           .max = length,
                           .until = within_window(now)};
}

static __always_inline __u64 least(__u64 a, __u64 b)
{
    return a < b ? a : b;
}

/* Fills in how much of `weight`, which weigh() has just measured, was spent waiting for a CPU. */
static __noinline void weigh_queueing(struct thread *thread, const struct task_struct *task,
                                      struct weight *weight, __u64 now)
{
    const __u64 since = thread->queue.since;

    if (!since || since >= weight->until)
        return;

    const __u64 runnable = least(weight->until - since, weight->value);
    const __u64 throttled = throttled_part(&thread->queue, task, now);

    weight->throttled = least(throttled - least(throttled, thread->throttled), runnable);
    weight->queued = runnable - weight->throttled;
    thread->throttled = throttled;
}

/* Not inlined: Linux 6.1 allows 512 bytes of stack for a program and the deepest of its callbacks
 * together. */
static __noinline void add_later(const struct thread *thread, __u64 ref, enum wait_state state,
                                 const struct weight *weight)
{
    struct event_record record = {
        .header.state = state, .weight = *weight, .type = RECORD_MORE_WEIGHT, .owner = thread->task};

    add_by_ref(ref, &record);
}

/* Gives up a wait whose end was not seen. */
static __always_inline void drop_wait(struct thread *thread)
{
    thread->since = 0;
    if (wait_settings.at_switch_out)
        add_later(thread, __sync_lock_test_and_set(&thread->ref, NO_REF), thread->state, &no_weight);
}

/* Counts the untimed waits among the task's first `switches` switch-outs, all of which have ended. */
__noinline int count_missed_waits(struct thread *thread, __u64 switches)
{
    if (!thread)
        return 0;
    if (thread->is_watched && window.start != NEVER)
        count_own(WAITS_WITHOUT_SWITCH, (thread->since != 0) + switches - thread->switches);
    thread->switches = switches;
    drop_wait(thread);
    return 0;
}

/* A wait that has ended, or a part of one, and is yet to be given to its stack. */
struct finished_wait {
    struct weighed_event event;
    __u64 since;
};

/* Returns how much of a wait lies before the thread's last rename. With a ref, adds that time under the names
 * that the thread had then. */
__noinline __u64 add_to_former_names(const struct thread *thread, __u64 since, __u64 value, __u64 ref)
{
    __u64 done = 0;

    for (__u32 i = 0; thread && i < MAX_FORMER_NAMES && i < thread->former_name_count; i++) {
        const __u64 until = within_window(thread->former_names[i].until);
        struct event_record record = {
            .header.state = thread->state, .type = RECORD_MORE_WEIGHT_RENAMED, .owner = thread->task};

        if (until <= since + done)
            continue;
        record.weight.value = (until - since < value ? until - since : value) - done;
        done += record.weight.value;
        record.weight.until = since + done;
        __builtin_memcpy(record.header.thread_name, thread->former_names[i].name, NAME_SIZE);
        if (ref)
            add_by_ref(ref, &record);
    }
    return done;
}

/* As count_stacks(), but splits the wait among the names that the thread had during it. */
static __always_inline __u64 count_wait(struct stack_source source, void *workspace, struct task_struct *task,
                                        struct thread *thread, struct finished_wait *due)
{
    const __u64 value = due->event.weight.value, since = within_window(due->since);
    const __u64 former = thread->former_name_count ? add_to_former_names(thread, since, value, NO_REF) : 0;

    due->event.weight.value -= former;
    due->event.must_be_sent = former;
    due->event.wants_ref |= due->event.must_be_sent;

    const __u64 ref = count_stacks(source, workspace, task, &due->event);
    thread->has_saved |= due->event.wants_ref;
    if (former)
        add_to_former_names(thread, since, value, ref);
    thread->former_name_count = 0;
    return ref;
}
