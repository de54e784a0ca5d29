#include "capture/interrupts.h"

#include "base/name_patterns.h"

/* A function has the first of these that fits it. */
enum role {
    TIMER = 1,
    LOOPBACK, /* receives what was sent on this CPU, through lo or a veth */
    NETWORK,
    DISK,
    SOFTIRQ,
    RETURN_TO_TASK, /* the interrupt is over, and what runs now is the task's: a signal, say */
    HARD_IRQ,
    SEND,
    NO_ROLE,
};

static const char *const *const functions[NO_ROLE] = {
    [TIMER] = PATTERNS("hrtimer_wakeup", "__hrtimer_run_queues", "hrtimer_interrupt", "call_timer_fn",
                       "*run_timer*"),
    [LOOPBACK] = PATTERNS("process_backlog", "veth_poll"),
    [NETWORK] = PATTERNS("net_?x_action", "*napi_poll"),
    [DISK] = PATTERNS("blk_*", "bio_endio", "nvme_*", "scsi_*", "virtblk_*"),
    [SOFTIRQ] = PATTERNS("__do_softirq", "handle_softirqs*"),
    [RETURN_TO_TASK] =
        PATTERNS("irqentry_exit*", "*exit_to_user_mode*", "do_notify_resume", "*preempt_schedule_irq"),
    [HARD_IRQ] = PATTERNS("sysvec_*", "asm_sysvec_*", "fred_sysvec_*", "common_interrupt",
                          "asm_common_interrupt", "*xen_pv_evtchn_do_upcall", "el[01]_interrupt"),
    [SEND] = PATTERNS("*dev_queue_xmit", "*ip_queue_xmit", "ip*_output*", "ip6_xmit", "netif_rx*"),
};

static const char *const names[] = {
    [TIMER] = TIMER_WAKER, [LOOPBACK] = "[network]", [NETWORK] = "[network]", [DISK] = "[disk]"};

static struct error *find_role(struct symbolizer *symbolizer, struct map *roles, const struct frame *frame,
                               enum role *role)
{
    const struct named_frame *named;
    uint32_t id;

    if ((*role = (enum role)(uintptr_t)map_get(roles, frame->offset)))
        return NULL;
    TRY(symbolizer_intern(symbolizer, frame, &id));
    TRY(symbolizer_name(symbolizer, id, &named));
    for (*role = TIMER; *role < NO_ROLE && !name_matches_any(named->physical.name, functions[*role]);)
        ++*role;
    TRY_ALLOC(map_put(roles, frame->offset, (void *)(uintptr_t)*role));
    return NULL;
}

/*
 * A task that enables softirqs again runs any that are pending, so a softirq is its own only if that receives
 * the task's packet from the loopback queue, within a send, and under no interrupt.
 */
struct error *find_interrupt(struct symbolizer *symbolizer, struct map *roles, enum record_type type,
                             struct stack *stack, const char **name)
{
    enum role cause = 0, role = NO_ROLE;
    size_t own_frames = 0, cause_frames = 0;
    bool is_loopback = false, is_sending = false;

    for (size_t i = 0; i < stack->kernel_count && role != HARD_IRQ && role != RETURN_TO_TASK; i++) {
        TRY(find_role(symbolizer, roles, &stack->frames.items[i], &role));
        if (!own_frames && role <= DISK) {
            cause = cause ?: role;
            cause_frames = i + 1;
            is_loopback |= role == LOOPBACK;
        }
        is_sending |= own_frames && role == SEND;
        if (!own_frames && (role == SOFTIRQ || role == HARD_IRQ))
            own_frames = i + 1;
    }
    *name = NULL;
    if (role != HARD_IRQ &&
        (own_frames ? is_loopback && is_sending && type != RECORD_WAKER_FOR_OTHERS : type == RECORD_WAKER))
        return NULL;
    *name = names[cause] ?: "[interrupt]";
    stack->frames.count = stack->kernel_count = own_frames ?: cause_frames;
    stack->kernel_end = stack->user_end = STACK_WHOLE;
    stack->needs = (struct stack_needs){0};
    return NULL;
}
