/*
 * Since Linux 6.11 a return probe's trampoline makes a system call, and since 6.18 a probe on a long nop
 * becomes a call to a trampoline that does. Until 6.14 and 6.12.14 the kernel passed the first through the
 * process's seccomp filter, which does not know it, and kills the process or fails the return.
 */
#include <errno.h>
#include <inttypes.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "capture/hooks.h"
#include "capture/probe_links.h"
#include "probe/types/btf_types.h"

struct trampoline {
    uint32_t syscall;
    const char *kernel_function;
    const char *used_by;
    const char *instead;
    bool (*is_used_by)(const struct attachment *site);
};

static bool starts_with(const struct attachment *site, const uint8_t *code, size_t size)
{
    uint8_t found[16];

    return object_read(site->user.module->object, site->user.elf_address, found, size) == size &&
           !memcmp(found, code, size);
}

#define NOP5 0x0f, 0x1f, 0x44, 0, 0

static bool is_on_nop5(const struct attachment *site)
{
    return starts_with(site, (const uint8_t[]){NOP5}, 5);
}

static bool is_on_long_nop(const struct attachment *site)
{
    return is_on_nop5(site) ||
           starts_with(site, (const uint8_t[]){0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0}, 10);
}

static bool is_return(const struct attachment *site)
{
    return site->is_return;
}

static const struct trampoline return_trampoline = {335, "__x64_sys_uretprobe", "a return probe",
                                                    "probe a ret instruction with +OFFSET", is_return};
static const struct trampoline nop_trampoline = {336, "__x64_sys_uprobe", "a probe on a long nop",
                                                 "probe the next instruction with +OFFSET", is_on_long_nop};

static bool kernel_has(const struct plan *plan, const struct trampoline *trampoline)
{
    return btf_types_find_function(plan->kernel_types, trampoline->kernel_function,
                                   &(struct kernel_function){0});
}

static void ignore_signal(int signal)
{
    (void)signal;
}

/* For a child to run. Made from outside a trampoline, the call does nothing but fail or raise SIGILL. */
static bool escapes_seccomp(uint32_t number)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EDOM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGILL, ignore_signal);
    /* A filter that we have inherited may deny that the call exists. */
    if (!prctl(PR_GET_SECCOMP) && syscall(number) < 0 && errno == ENOSYS)
        return true;
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ARRAY_SIZE(rules), rules}))
        return errno == EINVAL; /* the kernel has no filters */
    return syscall(number) >= 0 || errno != EDOM;
}

/* The answer comes through memory, since the child may be killed, and SIGCHLD may be ignored. */
static struct error *try_in_child(uint32_t number, bool *is_safe)
{
    bool *answer = mmap(NULL, sizeof(*answer), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    TRY_ALLOC(answer != MAP_FAILED);

    const pid_t child = fork();
    const int code = errno;
    if (!child) {
        *answer = escapes_seccomp(number);
        _exit(0);
    }
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    *is_safe = *answer;
    munmap(answer, sizeof(*answer));
    return child < 0 ? error_errno(code, "cannot fork to try whether the probe is safe") : NULL;
}

/* Each thread has filters of its own. */
static bool is_filtered(int proc, uint32_t pid)
{
    AUTO_VECTOR struct pid_list threads = {0};
    char path[32];

    snprintf(path, sizeof(path), "%u/task", pid);
    AUTO(error) struct error *error = procfs_list(proc, path, &threads);
    VECTOR_FOR_EACH (tid, &threads)
        if (procfs_status_id(proc, *tid, "Seccomp:", SECCOMP_MODE_DISABLED) != SECCOMP_MODE_DISABLED)
            return true;
    return error;
}

static struct error *blame(const struct attachment *site, struct error *error)
{
    return probe_blame(site->probe, site->probe->spec.name_span, error);
}

static struct error *check_seccomp(struct plan *plan, const struct trampoline *trampoline, int proc,
                                   const struct pid_list *scoped_pids)
{
    const struct attachment *user = NULL;
    bool is_safe = true;

    VECTOR_FOR_EACH (site, &plan->attachments)
        if (!user && site->kind == ATTACH_UPROBE && trampoline->is_used_by(site))
            user = site;
    if (user)
        TRY(try_in_child(trampoline->syscall, &is_safe));
    if (is_safe || !kernel_has(plan, trampoline))
        return NULL;
    if (!scoped_pids->count)
        return blame(user, error_new("under this kernel %s can kill any process that maps the file and has a "
                                     "seccomp filter; name processes with -p and no --follow, or %s",
                                     trampoline->used_by, trampoline->instead));
    VECTOR_FOR_EACH (pid, scoped_pids)
        if (is_filtered(proc, *pid))
            return blame(user, error_new("under this kernel %s can kill process %" PRIu32
                                         ", which has a seccomp filter; %s",
                                         trampoline->used_by, *pid, trampoline->instead));
    text_printf(&plan->warnings,
                "under this kernel %s can kill a target, or its child, that goes on to install a seccomp "
                "filter; if one "
                "may, %s\n",
                trampoline->used_by, trampoline->instead);
    return NULL;
}

/* The first hit makes the nop a call, whose return address may land where a leaf function has its
 * variables. */
static bool nop5_spares_red_zone(void)
{
    /* mov %rdi, -8(%rsp); nop; mov -8(%rsp), %rax; ret */
    static const uint8_t code[] = {0x48, 0x89, 0x7c, 0x24, 0xf8, NOP5, 0x48, 0x8b, 0x44, 0x24, 0xf8, 0xc3};
    AUTO_CLOSE int file = memfd_create("red zone", MFD_CLOEXEC);

    if (write(file, code, sizeof(code)) != sizeof(code))
        return false;

    long (*const echo)(long) = mmap(NULL, sizeof(code), PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
    if (echo == MAP_FAILED)
        return false;

    AUTO_CLOSE int breakpoint = hook_breakpoint(file, 5, 0, (uint32_t)gettid());
    const bool is_spared = breakpoint >= 0 && echo(1) == 1 && echo(2) == 2;
    munmap(echo, sizeof(code));
    return is_spared;
}

struct error *trampolines_check(struct plan *plan, int proc, const struct pid_list *scoped_pids)
{
    const struct attachment *inner_nop = NULL;

    VECTOR_FOR_EACH (site, &plan->attachments)
        if (site->kind == ATTACH_UPROBE && !site->user.is_at_entry && is_on_nop5(site))
            inner_nop = site;
    if (inner_nop && kernel_has(plan, &nop_trampoline) && !nop5_spares_red_zone())
        return blame(inner_nop,
                     error_new("that is a 5-byte nop, which this kernel may turn into a call that "
                               "overwrites the function's variables; probe an instruction beside it"));
    TRY(check_seccomp(plan, &return_trampoline, proc, scoped_pids));
    return check_seccomp(plan, &nop_trampoline, proc, scoped_pids);
}
