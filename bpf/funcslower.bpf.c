/*
 * Times calls, and sends the slow ones. To look inside them, it also sends the samples and waits of a thread
 * that is in any timed call, since nobody knows yet whether that will be slow.
 */
#define UPROBE_MAY_SLEEP 0
#define KEEPS_ARGUMENTS
#include "bpf/probe/timed_calls.h"
#include "bpf/sched/run_queue.h"

/* In the record of a system call's tracepoint: its result. */
#define SYSCALL_RESULT_OFFSET 16

const volatile struct slow_call_settings slow;

/* How many timed calls each thread or goroutine is in. A key has neither mark nor pair. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, struct call);
    __type(value, __u64);
} depths SEC(".maps");

/* For each thread: whether the start of its wait was sent. */
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, __u64);
} waiting SEC(".maps");

static __always_inline void add_to_depth(const struct call *call, __s64 change)
{
    const struct call key = {.goroutine = call->goroutine, .owner = call->owner};
    __u64 *depth = bpf_map_lookup_elem(&depths, &key);

    if (depth && (change > 0 || *depth))
        __sync_fetch_and_add(depth, (__u64)change);
    else if (change > 0)
        bpf_map_update_elem(&depths, &key, &(__u64){1}, BPF_ANY);
}

static __always_inline bool has_depth(__u64 goroutine, int owner)
{
    const __u64 *depth =
        bpf_map_lookup_elem(&depths, &(struct call){.goroutine = goroutine, .owner = (__u32)owner});

    return depth && *depth;
}

static __always_inline __u64 read_word(const void *base, __u64 offset)
{
    __u64 word = 0;

    bpf_probe_read_kernel(&word, sizeof(word), (const char *)as_number(base) + offset);
    return word;
}

static __always_inline void read_arguments(const struct hit *hit, void *workspace, __u64 *arguments)
{
    const bool has_registers = hit->hook == BY_UPROBE || hit->hook == BY_KPROBE;

    if (has_registers)
        arch_read_registers(&stacks_in(workspace)->user.registers, hit->context);
    for (__u32 i = 0; i < CALL_ARGUMENTS; i++) {
        if (has_registers)
            arguments[i] = read_word(
                stacks_in(workspace)->user.registers.value,
                sizeof(__u64) * (hit->site->has_goroutine ? slow.go_registers[i] : slow.registers[i]));
        else if (hit->hook == BY_TRACEPOINT)
            arguments[i] = arch_syscall_argument((const struct pt_regs *)bpf_task_pt_regs(hit->task), i);
        else if (hit->hook == BY_FENTRY)
            bpf_get_func_arg(hit->context, i, &arguments[i]);
    }
}

static __always_inline void read_result(const struct hit *hit, __u64 *result)
{
    if (hit->hook == BY_FEXIT)
        bpf_get_func_ret(hit->context, result);
    else if (hit->hook == BY_TRACEPOINT)
        *result = read_word(hit->context, SYSCALL_RESULT_OFFSET);
    else if (hit->hook != BY_FENTRY)
        *result = arch_result(hit->context);
}

static __always_inline void time_call(const struct hit *hit, struct stack_source source, void *workspace)
{
    const struct call call = identify_call(hit);
    /* BPF's own stack has no room for it, and these bytes are not needed until it is done with. */
    struct pending_call *pending = (void *)stacks_in(workspace)->kernel;

    *pending = (struct pending_call){0};
    if (hit->site->role == ROLE_SAVE_ENTRY) {
        if (slow.argument_count)
            read_arguments(hit, workspace, pending->arguments);
        if (begin_call(hit, &call, pending) && slow.looks_inside)
            add_to_depth(&call, 1);
        return;
    }

    const __u64 now = bpf_ktime_get_ns();
    if (follow_tail_call(hit, &call, pending) && slow.looks_inside)
        add_to_depth(&call, -1);
    if (hit->site->role == ROLE_TAIL_CALL || !end_call(hit, &call, pending))
        return;
    if (slow.looks_inside)
        add_to_depth(&call, -1);
    if (now - pending->start < slow.shortest)
        return;

    const __u64 value = slow.weighs_by_time ? now - pending->start : 1;
    count(COUNTER_SEEN, value);

    struct call_section *own = begin_call_section(workspace, CALL_ENDED, value);
    own->pair = call.pair;
    own->goroutine = call.goroutine;
    own->start = pending->start;
    own->end = now;
    if (!hit->site->is_unnested)
        read_result(hit, &own->result);
    __builtin_memcpy(own->arguments, pending->arguments, sizeof(own->arguments));
    describe_event(&record_in(workspace)->header, hit->task);
    take_trailer(source, workspace, hit->task);
    gather_stacks(source, stacks_in(workspace), hit->task);
    send_record(workspace, seal_stacks(source, workspace, hit->task));
}

/* Without a workspace, a call counts as one that was not seen to end. */
static __always_inline void on_probe(const struct hit *hit, struct stack_source source)
{
    void *workspace = workspace_claim();

    if (workspace) {
        time_call(hit, source, workspace);
        workspace_release(workspace);
    } else if (hit->site->role == ROLE_SAVE_ENTRY) {
        count_own(CALLS_UNFINISHED, 1);
    }
}

/* Sends the current task's stacks, if it is in a timed call. Returns whether it did. */
static __always_inline bool send_piece(void *context, enum call_record_kind kind)
{
    const struct stack_source source = {.context = context};
    struct task_struct *task = bpf_get_current_task_btf();

    if (!is_target(task))
        return false;

    const __u64 goroutine =
        slow.has_goroutines ? arch_go_register((const struct pt_regs *)bpf_task_pt_regs(task)) : 0;
    if (!has_depth(0, task->pid) && !(slow.has_goroutines && has_depth(goroutine, task->tgid)))
        return false;

    begin_hit(TRAP_SHARED);

    void *workspace = begin_record(source, task);
    bool is_sent = false;

    if (workspace) {
        begin_call_section(workspace, kind, 0)->goroutine = goroutine;
        is_sent = send_record(workspace, seal_stacks(source, workspace, task));
        workspace_release(workspace);
    }
    end_hit();
    count_own(PIECES_LOST, !is_sent);
    return is_sent;
}

SEC("perf_event")
int on_sample(void *context)
{
    send_piece(context, CALL_SAMPLED);
    return 0;
}

static __always_inline void end_wait(struct task_struct *task)
{
    __u64 *is_waiting = is_target(task) ? bpf_task_storage_get(&waiting, task, NULL, 0) : NULL;

    if (!is_waiting || !*is_waiting)
        return;
    *is_waiting = false;

    void *workspace = workspace_claim();
    bool is_sent = false;

    if (workspace) {
        begin_call_section(workspace, CALL_RESUMED, 0);
        describe_event(&record_in(workspace)->header, task);
        is_sent =
            send(record_in(workspace), sizeof(struct event_record) + sizeof(struct call_section), false);
        workspace_release(workspace);
    }
    count_own(PIECES_LOST, !is_sent);
}

SEC("tp_btf/sched_switch")
int on_switch(const __u64 *arguments)
{
    struct task_struct *previous = (void *)arguments[1];

    end_wait((void *)arguments[2]);
    if (!send_piece((void *)arguments,
                    stays_runnable(previous, (__u8)arguments[0]) ? CALL_PREEMPTED : CALL_BLOCKED))
        return 0;

    __u64 *is_waiting = bpf_task_storage_get(&waiting, previous, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (is_waiting)
        *is_waiting = true;
    return 0;
}
