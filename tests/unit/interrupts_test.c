#include "support.h"

#include "base/name_patterns.h"
#include "capture/interrupts.h"

/* A frame's address is its index in the list of names. */
static const char *kernel_name(void *names, uint64_t address)
{
    static char text[128];

    snprintf(text, sizeof(text), "%s+0x4/0x10", ((const char **)names)[address]);
    return text;
}

/* `names` are innermost first, and one user frame lies beyond them. `wanted` is "task" for no interrupt. */
static void expect_waker(const char *wanted, size_t frames_left, enum record_type type,
                         const char *const *names)
{
    AUTO(symbolizer) struct symbolizer *symbolizer = NULL;
    SCOPED(map) struct map roles = {0};
    SCOPED(stack) struct stack stack = {0};
    const char *name;

    assert_ok(symbolizer_new(NULL, (struct kernel_namer){kernel_name, (void *)names},
                             (struct naming_options){0}, &symbolizer));
    for (; names[stack.kernel_count]; stack.kernel_count++)
        assert_true(
            VECTOR_PUSH(&stack.frames, (struct frame){.kind = FRAME_KERNEL, .offset = stack.kernel_count}));
    assert_true(VECTOR_PUSH(&stack.frames, (struct frame){.kind = FRAME_UNKNOWN}));
    assert_ok(find_interrupt(symbolizer, &roles, type, &stack, &name));
    assert_string_equal(name ?: "task", wanted);
    assert_int_equal(stack.frames.count, frames_left);
}

TEST(an_interrupt_is_named_for_its_cause_and_loses_the_interrupted_frames)
{
    expect_waker("[disk]", 3, RECORD_WAKER_ON_IRQ_STACK,
                 PATTERNS("try_to_wake_up", "blk_update_request", "common_interrupt", "asm_common_interrupt",
                          "vfs_read"));
    expect_waker("[network]", 3, RECORD_WAKER_ON_IRQ_STACK,
                 PATTERNS("try_to_wake_up", "net_rx_action", "__do_softirq", "el1_interrupt", "tcp_sendmsg"));
    expect_waker("[timer]", 3, RECORD_WAKER,
                 PATTERNS("try_to_wake_up", "hrtimer_wakeup", "sysvec_apic_timer_interrupt"));
    expect_waker("[interrupt]", 0, RECORD_WAKER_ON_IRQ_STACK,
                 PATTERNS("try_to_wake_up", "an_entry_of_some_later_kernel", "vfs_read"));
}

TEST(a_softirq_is_a_senders_only_if_it_receives_from_loopback_within_the_send)
{
    expect_waker("task", 5, RECORD_WAKER_ON_IRQ_STACK,
                 PATTERNS("try_to_wake_up", "process_backlog", "handle_softirqs", "__dev_queue_xmit"));
    expect_waker("[network]", 3, RECORD_WAKER_FOR_OTHERS,
                 PATTERNS("try_to_wake_up", "process_backlog", "handle_softirqs", "__dev_queue_xmit"));
    expect_waker("[network]", 3, RECORD_WAKER_ON_IRQ_STACK,
                 PATTERNS("try_to_wake_up", "__napi_poll", "handle_softirqs", "__dev_queue_xmit"));
    expect_waker("[timer]", 3, RECORD_WAKER_ON_IRQ_STACK,
                 PATTERNS("try_to_wake_up", "call_timer_fn", "handle_softirqs", "__dev_queue_xmit"));
    expect_waker("[network]", 3, RECORD_WAKER,
                 PATTERNS("try_to_wake_up", "process_backlog", "handle_softirqs", "run_ksoftirqd"));
    expect_waker("[network]", 3, RECORD_WAKER_ON_IRQ_STACK,
                 PATTERNS("try_to_wake_up", "process_backlog", "handle_softirqs", "common_interrupt",
                          "__dev_queue_xmit"));
}

TEST(what_a_task_does_on_returning_from_an_interrupt_is_its_own)
{
    expect_waker(
        "task", 5, RECORD_WAKER,
        PATTERNS("try_to_wake_up", "do_exit", "irqentry_exit_to_user_mode", "asm_sysvec_reschedule_ipi"));
    expect_waker("task", 4, RECORD_WAKER, PATTERNS("try_to_wake_up", "blk_mq_end_request", "worker_thread"));
}

RUN_TESTS(T(an_interrupt_is_named_for_its_cause_and_loses_the_interrupted_frames),
          T(a_softirq_is_a_senders_only_if_it_receives_from_loopback_within_the_send),
          T(what_a_task_does_on_returning_from_an_interrupt_is_its_own))
