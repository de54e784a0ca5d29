#include "capture/loader_wait.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/capability.h"
#include "base/clock.h"

#define TIME_LIMIT (3 * SECOND)
#define AT_SYSCALL (SIGTRAP | 0x80)

bool loader_wait_begin(uint32_t pid)
{
    /* Without the capability, a set-user-ID program would start without its privileges. */
    return capability_is_held(CAP_SYS_PTRACE) &&
           !ptrace(PTRACE_SEIZE, (pid_t)pid, NULL, (uintptr_t)(PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD));
}

/* Leaves the stop, or the exit status, to be asked for again. `si_pid` is 0 if there is neither. */
static siginfo_t peek(uint32_t pid, int options)
{
    siginfo_t change = {0};

    waitid(P_PID, pid, &change, WSTOPPED | WEXITED | WNOWAIT | options);
    return change;
}

/* Returns the signal that a stop holds up, or 0. An event has its number above the signal's. */
static uintptr_t held_signal(const siginfo_t *stop)
{
    return stop->si_status >= NSIG ? 0 : (uintptr_t)stop->si_status;
}

bool loader_wait_until(uint32_t pid, bool (*is_done)(const void *context), const void *context)
{
    for (const uint64_t deadline = clock_now() + TIME_LIMIT; clock_now() < deadline;) {
        const siginfo_t change = peek(pid, WNOHANG);

        if (!change.si_pid)
            nanosleep(&(struct timespec){.tv_nsec = MILLISECOND / 50}, NULL);
        else if (change.si_code != CLD_TRAPPED)
            return false;
        else if (change.si_status == AT_SYSCALL && is_done(context))
            return true;
        else
            ptrace(PTRACE_SYSCALL, (pid_t)pid, NULL, held_signal(&change));
    }
    return false;
}

void loader_wait_end(uint32_t pid)
{
    if (!peek(pid, WNOHANG).si_pid)
        ptrace(PTRACE_INTERRUPT, (pid_t)pid, NULL, NULL);

    const siginfo_t stop = peek(pid, 0);
    ptrace(PTRACE_DETACH, (pid_t)pid, NULL, held_signal(&stop));
}
