#include "cli/signals.h"

#include <errno.h>
#include <sys/signalfd.h>

struct error *signals_open(int *fd)
{
    struct sigaction hangup;
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    if (sigaction(SIGHUP, NULL, &hangup) || hangup.sa_handler != SIG_IGN) /* as it is under nohup */
        sigaddset(&set, SIGHUP);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigprocmask(SIG_BLOCK, &set, NULL);
    *fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    return *fd < 0 ? error_errno(errno, "cannot wait for signals") : NULL;
}

bool signals_take(int fd, const struct command *command)
{
    struct signalfd_siginfo info;
    bool any = false;

    while (read(fd, &info, sizeof(info)) == sizeof(info)) {
        any = true;
        if (!command || !command_is_running(command))
            continue;

        /* The terminal sends Ctrl-C to the whole process group, and twice would mean something else. */
        const pid_t pid = (pid_t)command_pid(command);
        if (info.ssi_signo != SIGINT || info.ssi_code != SI_KERNEL || getpgid(pid) != getpgrp())
            kill(pid, (int)info.ssi_signo);
    }
    return any;
}
