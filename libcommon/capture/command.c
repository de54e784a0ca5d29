#include "capture/command.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/capability.h"
#include "base/clock.h"
#include "elf/search_path.h"

struct command {
    const char *name;
    pid_t pid; /* 0 once waited for */
    int gate;  /* a socket: a byte starts the exec, an errno reports failure; -1 once used */
};

static _Noreturn void run_child(char *const argv[], int gate, bool stdout_to_stderr)
{
    char go;

    /* Tracing begins within exec, a moment before the kernel gives the process this name. */
    prctl(PR_SET_NAME, basename(argv[0]));
    if (read(gate, &go, 1) == 1) {
        if (stdout_to_stderr)
            dup2(STDERR_FILENO, STDOUT_FILENO);
        execvp(argv[0], argv);
        send(gate, &errno, sizeof(errno), MSG_NOSIGNAL);
    }
    _exit(127);
}

static struct error *cannot_run(const char *name, int code)
{
    struct error *error = error_errno(code, "cannot run %s", name);

    if (code == ENOENT)
        return error_advise(error, strchr(name, '/') ? "check its spelling" : "check its spelling and PATH");
    return code == EACCES ? error_advise(error, "check that it is an executable file") : error;
}

static bool is_in_path(const char *name)
{
    AUTO_FREE char *found = search_directories(-1, getenv("PATH") ?: "/bin:/usr/bin", name);

    return found;
}

/* Catches the usual mistakes before anything is loaded or printed. */
static struct error *check_program(const char *name)
{
    if (!strchr(name, '/'))
        return is_in_path(name) || !access(name, X_OK) ? NULL /* PATH may have an empty entry */
                                                       : cannot_run(name, ENOENT);

    struct stat status;
    if (stat(name, &status) || access(name, X_OK))
        return cannot_run(name, errno);
    return S_ISREG(status.st_mode) ? NULL : cannot_run(name, EACCES);
}

struct error *command_prepare(char *const argv[], bool stdout_to_stderr, struct command **result)
{
    AUTO_FREE struct command *command = malloc(sizeof(*command));
    int ends[2];

    TRY_ALLOC(command);
    TRY(check_program(argv[0]));
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return error_errno(errno, "cannot prepare the command");

    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    const pid_t pid = fork();
    if (pid < 0)
        return error_errno(errno, "cannot fork the command");
    if (pid == 0) {
        close(ours);
        run_child(argv, theirs, stdout_to_stderr);
    }
    signal(SIGCHLD, SIG_DFL); /* if our parent ignored it, the exit status would be thrown away */
    *command = (struct command){.name = argv[0], .pid = pid, .gate = take_fd(&ours)};
    *result = TAKE(command);
    return NULL;
}

void command_free(struct command *command)
{
    if (command && command->gate >= 0) {
        close(command->gate);
        command_wait(command);
    }
    free(command);
}

uint32_t command_pid(const struct command *command)
{
    return (uint32_t)command->pid;
}

struct error *command_start(struct command *command)
{
    AUTO_CLOSE int gate = take_fd(&command->gate);
    int code;

    /* If a signal has killed it meanwhile, that is its exit status. */
    if (send(gate, "", 1, MSG_NOSIGNAL) != 1 || recv(gate, &code, sizeof(code), 0) != sizeof(code))
        return NULL;
    command_wait(command);
    if (code == ENOENT && (strchr(command->name, '/') || is_in_path(command->name)))
        return error_new("cannot run %s: its interpreter is missing; `file` shows which one it needs",
                         command->name);
    return cannot_run(command->name, code);
}

bool command_is_running(const struct command *command)
{
    return command->pid && command->gate < 0;
}

int command_wait(struct command *command)
{
    int status = 0;

    while (waitpid(command->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    command->pid = 0;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

#define TIME_LIMIT (3 * SECOND)
#define AT_SYSCALL (SIGTRAP | 0x80)

bool command_ptrace_seize(uint32_t pid)
{
    /* Without the capability, a set-user-ID program would start without its privileges. */
    return capability_is_held(CAP_SYS_PTRACE) &&
           !ptrace(PTRACE_SEIZE, (pid_t)pid, NULL, (uintptr_t)(PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD));
}

/* Returns a stop or an exit without consuming it. `si_pid` is 0 if there is neither. */
static siginfo_t peek(uint32_t pid, int options)
{
    siginfo_t change = {0};

    waitid(P_PID, pid, &change, WSTOPPED | WEXITED | WNOWAIT | options);
    return change;
}

/* Returns the signal whose delivery a stop is holding, or 0. A ptrace event's status is above any signal. */
static uintptr_t held_signal(const siginfo_t *stop)
{
    return stop->si_status >= NSIG ? 0 : (uintptr_t)stop->si_status;
}

bool command_ptrace_until(uint32_t pid, bool (*is_done)(const void *context), const void *context)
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

void command_ptrace_detach(uint32_t pid)
{
    if (!peek(pid, WNOHANG).si_pid)
        ptrace(PTRACE_INTERRUPT, (pid_t)pid, NULL, NULL);

    const siginfo_t stop = peek(pid, 0);
    ptrace(PTRACE_DETACH, (pid_t)pid, NULL, held_signal(&stop));
}
