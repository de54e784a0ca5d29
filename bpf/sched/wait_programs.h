/*
 * Times each wait from switch to switch, and takes its stacks when the thread resumes. By then the length is
 * known, so a wait that is filtered out or sampled away costs no stack.
 */
#pragma once

#define READS_OTHER_TASKS true
#include "bpf/sched/running.h"
#include "bpf/sched/wait_sweep.h"

/* Whether a thread can stop being a target, and become one again. */
#define TARGETS_MAY_LEAVE                                                             \
    (settings.target.kind == TARGET_CGROUP || settings.target.kind == TARGET_NAMED || \
     settings.target.filter_by_cgroup_map || settings.target.filter_by_mount_namespace_map)

#ifdef TAKES_WAKERS
static __always_inline void on_wait_begun(struct thread *thread, const struct task_struct *task);
static __noinline void on_wait_ended(struct thread *thread, const struct weight *weight, bool is_sent);
#else
#define on_wait_begun(...)
#define on_wait_ended(...)
#endif

/* Left by on_switch() for resume(), which runs next on this CPU, in the thread that was switched to. */
struct handover {
    __u64 task;
    struct finished_wait due; /* if its `since` is not 0 */
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct handover);
} handovers SEC(".maps");

static __always_inline struct handover *handover_here(void)
{
    return bpf_map_lookup_elem(&handovers, &(__u32){0});
}

/* If a wait is still in the handover, its thread resumed without our hook running. */
static __always_inline void hand_over_to(struct handover *handover, const struct task_struct *task)
{
    if (handover->due.since) {
        count_own(TIME_WITHOUT_RESUME, handover->due.event.weight.value);
        handover->due.since = 0;
    }
    handover->task = (__u64)task;
}

static __always_inline struct thread *begin_wait(struct task_struct *task, __u32 task_state, __u64 now)
{
    struct thread *thread = thread_of(task);

    if (!thread)
        return NULL;

    if (TIMES_RUNNING)
        end_run(thread, now);

    const __u64 switches = switches_of(task);
    if (thread->is_watched && (thread->since || thread->switches != switches - 1))
        count_missed_waits(thread, switches - 1);
    thread->switches = switches;
    thread->is_watched = true;
    thread->state = classify(task_state);
    thread->former_name_count = 0;
    on_wait_begun(thread, task);
    if (wait_settings.by_kind) {
        thread->throttled = 0;
        queue_at_switch_out(&thread->queue, task, !task_state, now);
    }
    thread->since = thread->began = thread->state ? now : 0;
    return thread->state ? thread : NULL;
}

static __always_inline void end_wait(struct task_struct *task, struct finished_wait *due, __u64 now)
{
    struct thread *thread = TIMES_RUNNING ? thread_of(task) : known_thread(task);

    if (!thread)
        return;
    if (TIMES_RUNNING)
        begin_run(thread, task, now);
    if (!is_same_wait(thread, task))
        count_missed_waits(thread, switches_of(task));

    const __u64 since = __sync_lock_test_and_set(&thread->since, 0);
    if (!since)
        return;

    /* Built in place, to spare the stack. It is not due until it has its `since`. */
    struct weighed_event *event = &due->event;
    *event = (struct weighed_event){.weight = weigh(thread, since, now > since ? now : since, true),
                                    .state = thread->state};
    if (wait_settings.by_kind)
        weigh_queueing(thread, task, &event->weight, now);
    if (!wait_settings.at_switch_out && event->weight.value && wants_stack(thread, event, now))
        due->since = since;
    on_wait_ended(thread, &event->weight, wait_settings.at_switch_out ? event->weight.value : due->since);
    if (wait_settings.at_switch_out)
        add_later(thread, __sync_lock_test_and_set(&thread->ref, NO_REF), event->state, &event->weight);
}

/* The switches that a task makes while it is no target are not missed ones. */
static __noinline void stop_watching(struct task_struct *task)
{
    struct thread *thread = known_thread(task);

    if (TIMES_RUNNING && thread && thread->running_since)
        end_run(thread, bpf_ktime_get_ns());
    if (thread && thread->is_watched) {
        thread->is_watched = false;
        drop_wait(thread);
    }
}

static __always_inline void take_stacks_early(void *context, struct task_struct *task, struct thread *thread)
{
    const struct stack_source source = {.context = context};

    thread->has_saved = true;
    thread->ref = count_stacks(source, begin_record(source, task), task,
                               &(struct weighed_event){.state = thread->state, .wants_ref = true});
}

/* Not inlined, since the record is large for Linux 6.1's stack. */
static __noinline void send_end_of(const struct thread *thread)
{
    send(&(struct event_record){.type = RECORD_THREAD_ENDED, .owner = thread->task},
         sizeof(struct event_record), false);
}

/* By now the task may have lost its pid, so is_target() is not asked. In a pid namespace it stopped being a
 * target when it lost that, so its last switches do not count as missed. */
static __always_inline void forget_thread(struct task_struct *task)
{
    struct thread *thread = known_thread(task);

    if (!thread)
        return;
    if (!settings.target.pid_namespace && is_active())
        count_missed_waits(thread, switches_of(task) - 1);
    thread->is_watched = false; /* no wait follows this switch */
    if (TIMES_RUNNING && thread->exit_ref && is_active())
        end_last_run(thread);
    if (thread->has_saved)
        send_end_of(thread);
}

/* False for nearly every task on the machine, whose switches should cost as little as they can. */
static __always_inline bool may_be_timed(const struct task_struct *task)
{
    return task->bpf_storage || (TIMES_RUNNING && is_target(task));
}

SEC("tp_btf/sched_switch")
int on_switch(const __u64 *arguments)
{
    struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
    const __u32 task_state = (__u8)arguments[0] ? 0 : (__u32)arguments[3]; /* the first says "preempted" */
    const bool begins = !(task_state & TASK_DEAD) && is_target(previous);
    struct handover *handover = handover_here();

    if (!handover || (!begins && !previous->bpf_storage && !may_be_timed(next) && !handover->due.since))
        return 0;

    const bool ends = is_target(next);
    hand_over_to(handover, next);
    if (task_state & TASK_DEAD)
        forget_thread(previous);
    if (TARGETS_MAY_LEAVE && !begins)
        stop_watching(previous);
    if (TARGETS_MAY_LEAVE && !ends)
        stop_watching(next);
    if (!begins && !ends)
        return 0;

    const __u64 now = bpf_ktime_get_ns();
    struct thread *thread = begins ? begin_wait(previous, task_state, now) : NULL;

    if (thread)
        watch_labels(thread, previous);
    if (thread && wait_settings.at_switch_out)
        take_stacks_early((void *)arguments, previous, thread);
    if (ends)
        end_wait(next, &handover->due, now);
    return 0;
}

/*
 * Some kernels now and then switch to a thread without running on_switch(). Its wait then ends here, a moment
 * later. Global, so that the verifier goes through it once.
 */
__noinline int end_unseen_wait(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct handover *handover = handover_here();

    if (!handover || handover->task == (__u64)task)
        return 0;
    hand_over_to(handover, task);
    if (is_target(task))
        end_wait(task, &handover->due, bpf_ktime_get_ns());
    return 0;
}

static __always_inline int resume(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct handover *handover = handover_here();

    /* The handover may be for an earlier thread, whose resume hook did not run. */
    if (!handover || handover->task != (__u64)task)
        return 0;
    handover->task = 0;
    if (!handover->due.since)
        return 0;

    const struct stack_source source = {.context = context};
    struct finished_wait *due = &handover->due;
    struct thread *thread = known_thread(task);
    const bool is_sample = due->event.wants_ref;

    /* Or it may be for an earlier wait of this thread, which has since left and come back unseen. */
    if (!thread || !is_same_wait(thread, task))
        return 0;

    const __u64 ref = count_wait(source, begin_record(source, task), task, thread, due);
    if (is_sample)
        move_ref(thread, due->event.state, ref);
    due->since = 0;
    return 0;
}

SEC("tp_btf/sched_exit_tp")
int on_resume(void *context)
{
    if (!may_be_timed(bpf_get_current_task_btf()))
        return 0;
    end_unseen_wait();
    return resume(context);
}

SEC("kprobe")
int on_finish_switch(void *context)
{
    return resume(context);
}

/* Loaded only to tell kinds of waits apart. */
SEC("tp_btf/sched_wakeup")
int on_wakeup(const __u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    struct thread *thread = task->bpf_storage ? known_thread(task) : NULL;

    if (thread && thread->since)
        queue_at_wakeup(&thread->queue, task, bpf_ktime_get_ns());
    return 0;
}

/* As begin_record(), but with no stacks and no labels. */
static __always_inline void *begin_empty_record(const struct task_struct *task)
{
    void *workspace = workspace_claim();

    if (workspace) {
        describe_event(&record_in(workspace)->header, task);
        clear_stacks(stacks_in(workspace));
        if (HAS_TRAILER)
            clear_trailer(trailer_in(workspace));
    }
    return workspace;
}

/* A new thread's life starts with a wait for a CPU. */
SEC("tp_btf/sched_wakeup_new")
int on_new_thread(const __u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    struct thread *thread = is_target(task) ? begin_wait(task, 0, bpf_ktime_get_ns()) : NULL;

    /* It has no stack of its own to take yet. */
    if (thread && wait_settings.at_switch_out) {
        const struct stack_source source = {.context = (void *)arguments};
        void *workspace = begin_empty_record(task);

        thread->has_saved = true;
        thread->ref = count_stacks(
            source, workspace, task,
            &(struct weighed_event){.state = thread->state, .wants_ref = true, .must_be_sent = true});
    }
    return 0;
}

/* Runs before the name changes, in whichever thread changes it. */
SEC("tp_btf/task_rename")
int on_rename(const __u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    struct thread *thread = known_thread(task);

    if (!thread)
        return 0;

    __u64 index = thread->former_name_count;
    OPAQUE(index);
    thread->has_new_labels = true;
    if (thread->since && index < MAX_FORMER_NAMES) {
        bpf_probe_read_kernel(thread->former_names[index].name, NAME_SIZE - 1, task->comm);
        thread->former_names[index].until = bpf_ktime_get_ns();
        thread->former_name_count++;
    }
    return 0;
}

/* The run may end with this thread, before its last switch. */
SEC("tp_btf/sched_process_exit")
int on_thread_exit(const __u64 *arguments)
{
    struct thread *thread = known_thread((void *)arguments[0]);

    if (thread) {
        thread->is_exiting = true;
        flush_pending(thread);
    }
    return 0;
}
