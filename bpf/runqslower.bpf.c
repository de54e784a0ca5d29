/* Times each wait for a CPU, and sends the long ones with the history of that CPU. */
#include "bpf/abi/slow_wait.h"
#include "bpf/lib/stacks.h"
#include "bpf/sched/run_queue.h"

const volatile struct slow_wait_settings slow;

struct thread {
    struct queue_wait wait;
    __u64 switches;            /* that the task had made when the wait began */
    __u64 arrived;             /* on its present CPU */
    struct queue_stay longest; /* on any before that */
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct thread);
} threads SEC(".maps");

/* Written under the lock of that CPU's run queue, but for `due`, which only the CPU itself touches. */
struct cpu {
    __u64 running; /* the task that was last switched to */
    __u64 noted;   /* the task of the newest turn */
    __u64 switched_at;
    struct slow_wait due; /* for `running` to send, if it has a length */
    struct cpu_history history;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct cpu);
} cpus SEC(".maps");

static __always_inline struct cpu *this_cpu(void)
{
    return bpf_map_lookup_elem(&cpus, &(__u32){0});
}

static __always_inline void describe_turn(struct cpu_turn *turn, const struct task_struct *task, __u64 now)
{
    turn->until = now;
    turn->pid = task->tgid ? task_pid(task) : CPU_WAS_IDLE;
    turn->tid = task_tid(task);
    bpf_probe_read_kernel(turn->name, NAME_SIZE - 1, task->comm);
}

/* If the kernel skipped our hook on a switch, the time since the last may have been anyone's. */
static __always_inline void note_turn(struct cpu *cpu, const struct task_struct *task, __u64 now)
{
    const bool is_sure = !cpu->running || cpu->running == (__u64)task;

    cpu->history.newest += !is_sure || cpu->noted != (__u64)task;
    cpu->noted = is_sure ? (__u64)task : 0;

    struct cpu_turn *turn = &cpu->history.turns[cpu->history.newest % CPU_HISTORY_TURNS];
    describe_turn(turn, task, now);
    if (!is_sure)
        turn->pid = CPU_WAS_UNSEEN;
}

/* Drops a wait whose end was not seen. */
static __always_inline struct thread *thread_of(struct task_struct *task, __u64 flags)
{
    struct thread *thread = bpf_task_storage_get(&threads, task, NULL, flags);

    if (!thread && flags)
        count_own(SLOW_WAITS_WITHOUT_STORAGE, 1);
    if (thread && thread->wait.since && thread->switches != switches_of(task)) {
        count_own(SLOW_WAITS_WITHOUT_SWITCH, 1);
        thread->wait.since = 0;
    }
    return thread;
}

static __always_inline void begin_wait(struct task_struct *task, __u64 now)
{
    struct thread *thread = thread_of(task, BPF_LOCAL_STORAGE_GET_F_CREATE);

    if (!thread || thread->wait.since)
        return;
    begin_queue_wait(&thread->wait, task, now);
    thread->switches = switches_of(task);
    thread->arrived = now;
    thread->longest.from = thread->longest.until = 0;
}

/* A throttle is taken to have come first, which it does unless another thread used up the quota. */
static __always_inline void end_stay(struct thread *thread, const struct task_struct *task, __u64 throttled,
                                     __u64 now)
{
    const __u64 released = thread->wait.since + throttled;
    const __u64 from = thread->arrived > released ? thread->arrived : released;

    if (now - from >= thread->longest.until - thread->longest.from)
        thread->longest = (struct queue_stay){from, now, task->thread_info.cpu};
    thread->arrived = now;
}

static __always_inline bool has_wanted_name(const struct task_struct *task)
{
    char name[NAME_SIZE];

    bpf_probe_read_kernel(name, sizeof(name), task->comm);
    for (int i = 0; i < NAME_SIZE && slow.name_prefix[i]; i++)
        if (name[i] != slow.name_prefix[i])
            return false;
    return true;
}

/* `is_current` is a constant. Unless it is set, nothing is read from the task's memory. */
static __always_inline void send_wait(void *context, struct task_struct *task, struct cpu *cpu,
                                      bool is_current)
{
    const struct stack_source source = {.context = context};
    const struct cpu *stayed_on = bpf_map_lookup_percpu_elem(&cpus, &(__u32){0}, (__u32)cpu->due.stay.cpu);
    void *workspace = workspace_claim();
    __u64 stacks_size = 0;

    count(COUNTER_SEEN, 1);
    if (!workspace) {
        count(COUNTER_NO_WORKSPACE, 1);
        return;
    }

    struct event_record *record = record_in(workspace);
    struct slow_wait_section *own = (void *)(record + 1);

    describe_event(&record->header, task);
    record->weight = ONE_EVENT;
    own->section = (struct section_header){TAG_TOOL, sizeof(*own) - sizeof(own->section)};
    own->wait = cpu->due;
    bpf_probe_read_kernel(&own->history, sizeof(own->history), stayed_on ? &stayed_on->history : NULL);
    if (is_current) {
        take_trailer(source, workspace, task);
    } else if (HAS_TRAILER) {
        clear_trailer(trailer_in(workspace));
        add_labels(NULL, trailer_in(workspace), task, NULL);
    }
    if (is_current && settings.stack.user) {
        gather_stacks(source, stacks_in(workspace), task);
        stacks_size = seal_stacks(source, workspace, task);
    }
    send_record(workspace, stacks_size);
    workspace_release(workspace);
}

/* Returns whether the wait is to be sent, and then leaves it in `due`. */
static __always_inline bool end_wait(struct cpu *cpu, struct task_struct *task, __u64 now)
{
    struct thread *thread = thread_of(task, 0);

    if (!thread || !thread->wait.since)
        return false;

    const __u64 length = now - thread->wait.since;
    const bool is_wanted = (__s64)length >= (__s64)slow.shortest && has_wanted_name(task);

    if (is_wanted) {
        cpu->due.length = length;
        cpu->due.throttled = throttled_part(&thread->wait, task, now);
        end_stay(thread, task, cpu->due.throttled, now);
        cpu->due.stay = thread->longest;
    }
    thread->wait.since = 0;
    return is_wanted;
}

SEC("tp_btf/sched_switch")
int on_switch(const __u64 *arguments)
{
    struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
    const __u64 now = bpf_ktime_get_ns();
    struct cpu *cpu = this_cpu();

    if (!cpu)
        return 0;
    if (slow.sends_on_resuming && cpu->due.length)
        count_own(SLOW_WAITS_WITHOUT_RESUME, 1);
    cpu->due.length = 0;
    if (stays_runnable(previous, (__u8)arguments[0]) && is_target(previous))
        begin_wait(previous, now);

    const bool is_due = is_target(next) && end_wait(cpu, next, now);
    if (is_due || (now ^ cpu->switched_at) >> slow.step_bits)
        note_turn(cpu, previous, now);
    cpu->switched_at = now;
    cpu->running = (__u64)next;
    if (is_due)
        describe_turn(&cpu->due.previous, previous, now);
    if (is_due && !slow.sends_on_resuming)
        send_wait((void *)arguments, next, cpu, false);
    return 0;
}

static __always_inline int wake(struct task_struct *task)
{
    if (is_target(task) && !is_on_cpu(task))
        begin_wait(task, bpf_ktime_get_ns());
    return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(const __u64 *arguments)
{
    return wake((void *)arguments[0]);
}

SEC("tp_btf/sched_wakeup_new")
int on_new_thread(const __u64 *arguments)
{
    return wake((void *)arguments[0]);
}

/* A waiting thread is moved under the lock of the queue that it leaves, and is still on that here. */
SEC("tp_btf/sched_migrate_task")
int on_migration(const __u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    struct thread *thread = is_target(task) ? thread_of(task, 0) : NULL;

    if (!thread || !thread->wait.since)
        return 0;

    struct cpu *left = bpf_map_lookup_percpu_elem(&cpus, &(__u32){0}, task->thread_info.cpu);
    const __u64 now = bpf_ktime_get_ns();

    end_stay(thread, task, throttled_part(&thread->wait, task, now), now);
    if (left && bpf_core_field_exists(task->se.cfs_rq))
        note_turn(left, task->se.cfs_rq->rq->curr, now);
    return 0;
}

static __always_inline int resume(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct cpu *cpu = this_cpu();

    if (cpu && cpu->due.length && cpu->running == (__u64)task) {
        send_wait(context, task, cpu, true);
        cpu->due.length = 0;
    }
    return 0;
}

SEC("tp_btf/sched_exit_tp")
int on_resume(void *context)
{
    return resume(context);
}

SEC("kprobe")
int on_finish_switch(void *context)
{
    return resume(context);
}
