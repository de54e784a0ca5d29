#include "session/signals.h"

#include <errno.h>
#include <sys/signalfd.h>

struct error *signals_open(const struct command *command, bool keeps_usr1, int *fd)
{
    struct sigaction hangup;
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    if (sigaction(SIGHUP, NULL, &hangup) || hangup.sa_handler != SIG_IGN) /* as it is under nohup */
        sigaddset(&set, SIGHUP);
    if (command || keeps_usr1)
        sigaddset(&set, SIGUSR1);
    if (command) {
        sigaddset(&set, SIGQUIT);
        sigaddset(&set, SIGUSR2);
    }
    sigprocmask(SIG_BLOCK, &set, NULL);
    *fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    return *fd < 0 ? error_errno(errno, "cannot wait for signals") : NULL;
}

bool signals_take(int fd, const struct command *command, bool *got_usr1)
{
    struct signalfd_siginfo info;
    bool ends_run = false;

    while (read(fd, &info, sizeof(info)) == sizeof(info)) {
        ends_run |= info.ssi_signo == SIGINT || info.ssi_signo == SIGTERM || info.ssi_signo == SIGHUP;
        if (info.ssi_signo == SIGUSR1 && got_usr1) {
            *got_usr1 = true;
            continue;
        }
        if (!command || !command_is_running(command))
            continue;

        /* The terminal sends Ctrl-C to the whole process group, and twice would mean something else. */
        const pid_t pid = (pid_t)command_pid(command);
        if (info.ssi_signo == SIGHUP || info.ssi_code != SI_KERNEL || getpgid(pid) != getpgrp())
            kill(pid, (int)info.ssi_signo);
    }
    return ends_run;
}
