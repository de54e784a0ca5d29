/*
 * offcputime's programs, and one that takes a waker's stacks at sched_waking. That runs in the waker's own
 * context, which sched_wakeup need not. User space joins the two halves (capture/wakers.c).
 */
#define READS_OTHER_TASKS true
#define TAKES_WAKERS
#include "bpf/lib/settings.h"

/* The latest wakeup of a thread. */
struct wakeup {
    struct event_record record; /* a RECORD_WOKEN, if its time is not 0 */
    __u64 margin;               /* how long the thread may take to get a CPU, going by its latest wakeups */
    __u64 period_start;
    __u32 guesses; /* in that period */
};

#include "bpf/sched/own_packets.h"
#include "bpf/sched/wait_programs.h"

#define MAX_GUESSES 200        /* stacks in a period that no wait may turn out to need */
#define EARLY_WAKEUP 100000ULL /* the most by which a wakeup is believed to overtake its wait's start */

/* Whether wants_stack() would be true of a busy thread's wait of this length. */
static __always_inline bool reaches_mark(struct thread *thread, __u64 length)
{
    const struct pending_time *pending = pending_for(thread, thread->since ? thread->state : WAIT_SLEEPING);

    return length >= LONG_WAIT || !pending || !pending->ref ||
           pending->weight.value + length >= pending->mark;
}

/* Whether a wait gets its stack depends on its length, which includes the time in the run queue that is yet
 * to come. So near a mark this has to guess. */
static __always_inline bool wants_waker(struct thread *thread, __u64 now)
{
    struct wakeup *wakeup = &thread->wakeup;
    const __u64 length = thread->since && now > thread->began ? now - thread->began : 0;
    const __u64 shortest = wait_settings.filter.shortest;

    if (length > wait_settings.filter.longest || length + wakeup->margin < shortest)
        return false;
    if (wait_settings.exact || wait_settings.at_switch_out ||
        (length && length >= shortest && reaches_mark(thread, length)))
        return true;
    if ((thread->was_busy || thread->period_waits >= BUSY_WAITS) && now - thread->period_start < 2 * PERIOD &&
        !thread->has_new_labels && !reaches_mark(thread, length + wakeup->margin))
        return false;
    if (now - wakeup->period_start > PERIOD) {
        wakeup->period_start = now;
        wakeup->guesses = 0;
    }
    return wakeup->guesses++ < MAX_GUESSES;
}

/* Interrupts have a stack of their own, and so have softirqs, but for ksoftirqd's. */
static __always_inline bool is_on_own_stack(const void *context, struct task_struct *task)
{
    const __u64 here = as_number(context);

    return here > (__u64)task->stack && here < as_number((const void *)bpf_task_pt_regs(task));
}

/* On x86, an interrupt that comes from user space runs on the task's stack. */
static __always_inline bool is_in_system_call(struct task_struct *task)
{
    return task->mm && !(task->flags & PF_KTHREAD) &&
           arch_is_in_any_syscall((const struct pt_regs *)bpf_task_pt_regs(task));
}

/* The kernel stack is always taken, since it tells interrupts apart. */
static __always_inline void send_waker(void *context, struct task_struct *waker,
                                       const struct event_record *woken, enum record_type type)
{
    const struct stack_source source = {.context = context};
    void *workspace = workspace_claim();

    if (!workspace)
        return;

    struct event_record *record = record_in(workspace);
    struct stack_section *stacks = stacks_in(workspace);

    describe_event(&record->header, waker);
    record->type = type;
    record->header.time = woken->header.time;
    record->weight = (struct weight){.min = woken->weight.min};
    record->owner = woken->owner;
    clear_stacks(stacks);
    stacks->key = 0;
    stacks->kernel_size = (__s32)bpf_get_stack(context, stacks->kernel, sizeof(stacks->kernel), 0);
    if (HAS_TRAILER)
        clear_trailer(trailer_in(workspace));
    if (settings.stack.user &&
        (settings.target.maps_everything ? record->header.pid != 0 : is_target(waker))) {
        take_trailer(source, workspace, waker);
        take_user_stack(source, stacks, waker);
    }
    send_record(workspace, seal_stacks(source, workspace, waker));
    workspace_release(workspace);
}

/* It may come just before the sleeper's switch, and also for a thread that then does not block at all. */
SEC("tp_btf/sched_waking")
int on_waking(const __u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0], *waker = bpf_get_current_task_btf();
    struct thread *thread = task->bpf_storage ? known_thread(task) : NULL;

    if (!thread || !thread->is_watched)
        return 0;

    struct event_record *woken = &thread->wakeup.record;
    woken->header.time = 0;
    if (task == waker || (thread->since ? thread->state == WAIT_PREEMPTED : !is_on_cpu(task)))
        return 0;

    const bool is_on_task = is_on_own_stack(arguments, waker);
    woken->owner = thread->task;
    woken->header.thread_name[0] = '\0';
    if (is_on_task && is_in_system_call(waker)) {
        woken->header.pid = task_pid(waker);
        woken->header.tid = task_tid(waker);
        bpf_get_current_comm(woken->header.thread_name, NAME_SIZE);
    }
    woken->header.time = bpf_ktime_get_ns();
    /* The wait's start, as RECORD_WAKER and RECORD_WOKEN carry it. */
    woken->weight.min = thread->since ? thread->began : woken->header.time;
    if (wants_waker(thread, woken->header.time))
        send_waker((void *)arguments, waker, woken,
                   is_on_task                 ? RECORD_WAKER
                   : may_deliver_for_others() ? RECORD_WAKER_FOR_OTHERS
                                              : RECORD_WAKER_ON_IRQ_STACK);
    return 0;
}

/* With a signal pending, a thread that means to sleep is runnable again by its switch. Nobody will wake it.
 */
static __always_inline void on_wait_begun(struct thread *thread, const struct task_struct *task)
{
    if (!task->__state)
        thread->wakeup.record.header.time = 0;
}

/* `is_sent` if the wait's own record, which has this `weight`, is to follow. */
static __noinline void on_wait_ended(struct thread *thread, const struct weight *weight, bool is_sent)
{
    struct wakeup *wakeup = &thread->wakeup;
    const __u64 woken_at = wakeup->record.header.time;

    if (woken_at && woken_at + EARLY_WAKEUP > thread->began && thread->state != WAIT_PREEMPTED) {
        const __u64 delay = weight->until > woken_at ? weight->until - woken_at : 0;
        const __u64 faded = wakeup->margin - wakeup->margin / 4;

        wakeup->margin = 2 * delay > faded ? 2 * delay : faded;
        if (is_sent) {
            wakeup->record.type = RECORD_WOKEN;
            wakeup->record.weight.until = weight->until;
            send(&wakeup->record, sizeof(wakeup->record), false);
        }
    }
    thread->has_saved = true;
    wakeup->record.header.time = 0;
}
