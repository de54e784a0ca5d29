#include "sample/idle_waits.h"

#include "labels/trace_ids.h"
#include "runtimes/runtime.h"

/* Each runtime has more. */
static const struct wait_rule native_rules[] = {
    /* postgres's. */
    {HELD_UP, .functions = PATTERNS("ProcSleep", "WaitOnLock", "LockAcquire*", "XactLockTableWait",
                                    "SyncRepWaitForLSN")},
    /* The kernel's, and GLib's event loop, which uses poll(). */
    {IDLE,
     .functions = PATTERNS("ep_poll", "do_epoll_*wait", "*sys_epoll_*wait*", "do_select", "core_sys_select",
                           "*sys_accept*", "inet_csk_accept", "unix_accept", "*sys_pause", "*sigsuspend",
                           "*sigtimedwait", "signalfd_*", "n_tty_read", "inotify_read", "worker_thread",
                           "rescuer_thread", "smpboot_thread_fn", "kthreadd", "g_main_context_iterat*")},
    {ON_CONDITION, .functions = PATTERNS("*pthread_cond_*wait*")},
    {0},
};

static enum wait_sign sign_of(const struct named_frame *named, bool is_past_script)
{
    const struct symbol *function = &named->physical;

    for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++)
        for (const struct wait_rule *rule = id ? runtime_wait_rules(id) : native_rules; rule && rule->sign;
             rule++)
            if ((!rule->script || !strcmp(rule->script, function->script ?: "")) &&
                !(rule->is_innermost && is_past_script) && name_matches_any(function->name, rule->functions))
                return rule->sign;
    return named->frame.kind == FRAME_NAMED ? IN_RUNTIME : NO_SIGN;
}

struct error *is_wait_for_work(struct symbolizer *symbolizer, const struct sample *sample,
                               enum wait_kind kind, bool *is_idle)
{
    enum wait_sign greatest = NO_SIGN;
    bool is_past_script = false;

    *is_idle = false;
    if (sample->labels.header->state != WAIT_SLEEPING || kind == WAIT_FOR_DISK ||
        kind == WAIT_FOR_PAGE_FAULT || !sample->stack || label_set_find(sample->labels.set, id_key(TRACE_ID)))
        return NULL;
    VECTOR_FOR_EACH (frame, &sample->stack->frames) {
        const struct named_frame *named;
        uint32_t id;

        TRY(symbolizer_intern(symbolizer, frame, &id));
        TRY(symbolizer_name(symbolizer, id, &named));

        const enum wait_sign sign = sign_of(named, is_past_script);
        greatest = MAX(greatest, sign);
        is_past_script |= named->physical.script != NULL;
    }
    *is_idle = greatest == IDLE || greatest == ON_CONDITION;
    return NULL;
}
