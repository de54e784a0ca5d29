#include "sample/wait_kinds.h"

#include "base/name_patterns.h"
#include "runtimes/frame_names.h"
#include "runtimes/runtime.h"
#include "sample/idle_waits.h"

/*
 * The first rule that any frame matches decides: a page fault that reads the disk is a page fault. Each names
 * outer functions too, since the compiler inlines inner ones, and the kernel leaves its scheduler's
 * functions, such as io_schedule(), out of the stack of a thread that is not running. It leaves out
 * mutex_lock() and down_write() too, so a file system's frames alone do not say that a wait is for the disk.
 */
static const struct kind_rule {
    enum wait_kind kind;
    const char *const *functions;
} rules[] = {
    {WAIT_FOR_PAGE_FAULT, PATTERNS("*handle_mm_fault", "*page_fault", "do_user_addr_fault", "do_mem_abort")},
    {WAIT_FOR_LOCK,
     PATTERNS("*futex*", "*mutex_lock*", "*rwsem_*", "down_read*", "down_write*", "*semtimedop", "*sys_semop",
              "*sys_flock", "*lock_inode_wait", "fcntl_setlk*", "do_lock_file_wait")},
    {WAIT_FOR_POLL,
     PATTERNS("ep_poll", "do_epoll_*wait", "do_sys_poll", "do_restart_poll", "do_select", "core_sys_select",
              "*sys_*poll*", "*sys_*select*", "io_cqring_wait*", "*sys_io_uring_enter")},
    {WAIT_FOR_PIPE, PATTERNS("*pipe_read", "*pipe_write", "pipe_wait*", "fifo_open", "wait_for_partner")},
    {WAIT_FOR_NETWORK,
     PATTERNS("sk_wait*", "sk_stream_wait*", "*sock_*", "*skb_*", "tcp_*", "udp*", "inet*", "unix_*",
              "rpc_wait*", "*sys_accept*", "*sys_connect", "*sys_recv*", "*sys_send[mt]*")},
    {WAIT_FOR_DISK,
     PATTERNS("io_schedule*", "*submit_bio*", "bio_await*", "blk_io_schedule", "blk_mq_get_tag",
              "blk_execute_rq", "blkdev_issue_*", "*blkdev_direct_IO*", "rq_qos_wait", "*folio_wait*",
              "*folio_lock*", "*wait_on_buffer", "__lock_buffer", "__iomap_dio_rw", "balance_dirty_pages*",
              "wb_wait_for_completion", "*io_getevents", "jbd2_log_wait_commit",
              "jbd2_journal_commit_transaction", "wait_transaction_*", "xlog_wait*", "xlog_*force*",
              "xlog_grant_head_wait", "xfs_buf_iowait", "wait_log_commit", "wait_for_commit",
              "wait_current_trans", "btrfs_start_ordered_extent*")},
    {WAIT_FOR_CHILD,
     PATTERNS("do_wait", "kernel_wait*", "*sys_wait*", "wait_for_vfork_done", "kernel_clone")},
    {WAIT_FOR_SLEEP,
     PATTERNS("*nanosleep*", "*sys_pause", "*sigsuspend", "*sigtimedwait", "timerfd_read*", "signalfd_*")},
    {WAIT_FOR_OTHER, PATTERNS("*")},
};

void wait_kinds_deinit(struct wait_kinds *kinds)
{
    map_deinit(&kinds->rules_by_address);
}

static struct error *find_rule(struct wait_kinds *kinds, struct symbolizer *symbolizer,
                               const struct frame *frame, const struct kind_rule **rule)
{
    const struct named_frame *named;
    uint32_t id;

    if ((*rule = map_get(&kinds->rules_by_address, frame->offset)))
        return NULL;
    TRY(symbolizer_intern(symbolizer, frame, &id));
    TRY(symbolizer_name(symbolizer, id, &named));
    for (*rule = rules; !name_matches_any(named->physical.name, (*rule)->functions);)
        ++*rule;
    TRY_ALLOC(map_put(&kinds->rules_by_address, frame->offset, (void *)*rule));
    return NULL;
}

/* The kernel cannot tell a futex or a poll that is only there for its time-out, but a runtime's innermost
 * frame can. */
static struct error *recognize_sleep(struct symbolizer *symbolizer, const struct stack *stack,
                                     enum wait_kind *kind)
{
    VECTOR_FOR_EACH (frame, &stack->frames) {
        const struct named_frame *named;
        uint32_t id;

        if (frame->kind != FRAME_NAMED)
            continue;
        TRY(symbolizer_intern(symbolizer, frame, &id));
        TRY(symbolizer_name(symbolizer, id, &named));

        const char *const *sleeps = named->runtime ? runtime_sleep_functions(named->runtime) : NULL;
        if (sleeps && name_matches_any(named->physical.name, sleeps))
            *kind = WAIT_FOR_SLEEP;
        break;
    }
    return NULL;
}

static struct error *find_kind(struct wait_kinds *kinds, struct symbolizer *symbolizer,
                               const struct sample *sample, enum wait_kind *kind)
{
    const enum wait_state state = sample->labels.header->state;
    const struct kind_rule *first = &rules[ARRAY_SIZE(rules) - 1], *rule;

    if (state == NOT_WAITING || state == WAIT_PREEMPTED) {
        *kind = state == NOT_WAITING ? WAIT_FOR_NOTHING : WAIT_FOR_CPU;
        return NULL;
    }
    for (size_t i = 0; sample->stack && i < sample->stack->kernel_count; i++) {
        TRY(find_rule(kinds, symbolizer, &sample->stack->frames.items[i], &rule));
        first = MIN(first, rule);
    }
    if (sample->stack && sample->stack->is_on_kernel_lock && first->kind != WAIT_FOR_PAGE_FAULT) {
        *kind = WAIT_FOR_LOCK;
        return NULL;
    }
    *kind = first->kind;
    if (sample->stack && (*kind == WAIT_FOR_LOCK || *kind == WAIT_FOR_POLL))
        TRY(recognize_sleep(symbolizer, sample->stack, kind));
    return NULL;
}

/* Moves `value` from the start of `rest` to a new part. */
static void add_part(struct wait_parts *parts, struct sample *rest, enum wait_kind kind, uint64_t value)
{
    struct sample *part = &parts->each[parts->count++];
    const struct weight whole = rest->weight;

    *part = *rest;
    part->labels.wait = kind;
    part->weight.value = value;
    part->weight.queued = part->weight.throttled = 0;
    part->weight.until -= whole.until ? whole.value - value : 0;
    rest->weight = (struct weight){.value = whole.value - value, .until = whole.until};
    rest->counters = 0;
}

/* For running time that no sample has hit. BPF has not looked for the application's labels. */
static void mark_unsampled(struct wait_parts *parts, struct sample *sample)
{
    static const struct named_frame unsampled = {
        .frame.kind = FRAME_NAMED, .is_named = true, .physical.name = "[unsampled]"};

    parts->mark = frame_of_name(&unsampled);
    parts->stack = (struct stack){.frames = {.items = &parts->mark, .count = 1}};
    parts->labels = *sample->labels.set;
    parts->labels.errors &= ~(1U << LABELS_NOT_LOCATED);
    sample->stack = &parts->stack;
    sample->labels.set = &parts->labels;
}

struct error *wait_kinds_split(struct wait_kinds *kinds, struct symbolizer *symbolizer,
                               const struct sample *sample, struct wait_parts *parts)
{
    /* The parts may exceed the value, if some of that has gone to a former name of the thread. */
    const uint64_t value = sample->weight.value, queued = MIN(sample->weight.queued, value),
                   throttled = MIN(sample->weight.throttled, value - queued);
    struct sample rest = *sample;
    bool is_idle = false;
    enum wait_kind kind;

    parts->count = parts->idle = 0;
    if (sample->stack && sample->stack->is_unsampled)
        mark_unsampled(parts, &rest);
    if (kinds->hides_kernel_stacks && sample->stack && sample->stack->kernel_count) {
        parts->stack = stack_without_kernel(*sample->stack);
        rest.stack = &parts->stack;
    }
    if (value > queued + throttled || !value) {
        TRY(find_kind(kinds, symbolizer, sample, &kind));
        add_part(parts, &rest, kind, value - queued - throttled);
        if (kinds->drops_idle)
            TRY(is_wait_for_work(symbolizer, sample, kind, &is_idle));
    }
    if (is_idle) {
        parts->idle = parts->each[--parts->count].weight.value;
    }
    if (throttled)
        add_part(parts, &rest, WAIT_FOR_QUOTA, throttled);
    if (queued)
        add_part(parts, &rest, WAIT_FOR_CPU, queued);
    return NULL;
}
