/*
 * A resolver is the target's code, so it runs in a child that has no privileges, none of our files or
 * environment, and little time. Running out of time is ETIME.
 */
#include "probe/sites/ifunc.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/capability.h"
#include "base/clock.h"
#include "base/file.h"
#include "bpf/abi/arch.h"
#include "elf/elf_symbols.h"
#include "elf/object.h"

enum {
    NOBODY = 65534,
    TIME_LIMIT_MS = 3000,
};

struct child {
    pid_t pid; /* 0 once waited for */
    uint64_t deadline;
};

static void child_deinit(struct child *child)
{
    if (child->pid <= 0)
        return;
    kill(child->pid, SIGKILL);
    for (int status; waitpid(child->pid, &status, 0) > 0 ? WIFSTOPPED(status) : errno == EINTR;)
        continue;
}

static bool is_root(void)
{
    return !getuid() || !geteuid();
}

static struct error *child_fork(struct child *child)
{
    if (is_root() && !(capability_is_held(CAP_SETUID) && capability_is_held(CAP_SETGID)))
        return error_new(
            "its resolver is not run as root, and to become nobody takes CAP_SETUID and CAP_SETGID");
    *child = (struct child){.pid = fork(), .deadline = clock_now() + TIME_LIMIT_MS * MILLISECOND};
    return child->pid < 0 ? error_errno(errno, "cannot fork") : NULL;
}

static struct error *explain_no_answer(const struct child *child)
{
    if (clock_now() >= child->deadline)
        return error_errno(ETIME, "its resolver gave no answer");
    return error_new("its file cannot be loaded here without privileges");
}

static bool drop_privileges(void)
{
    const struct rlimit zero = {0, 0};

    if (is_root() &&
        (setgroups(0, NULL) || setresgid(NOBODY, NOBODY, NOBODY) || setresuid(NOBODY, NOBODY, NOBODY)))
        return false;
    return capabilities_drop_all() && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !prctl(PR_SET_PDEATHSIG, SIGKILL) && !setrlimit(RLIMIT_NPROC, &zero) &&
           !setrlimit(RLIMIT_CORE, &zero) && setsid() >= 0 && !clearenv();
}

static bool close_all_but(int one, int other)
{
    const unsigned low = (unsigned)MIN(one, other), high = (unsigned)MAX(one, other);

    return (!low || !close_range(0, low - 1, 0)) && (high <= low + 1 || !close_range(low + 1, high - 1, 0)) &&
           !close_range(high + 1, ~0U, 0);
}

/* Closes all but `reply`, and drops privileges. Returns the file, or a copy if others lack `mode` on it. */
static int enter_sandbox(const struct object *object, mode_t mode, int reply)
{
    const struct object *usable = (object->status.st_mode & mode) == mode ? object : object_copy(object);

    if (!usable || !close_all_but(usable->fd, reply < 0 ? usable->fd : reply) || !drop_privileges())
        _exit(1);
    return usable->fd;
}

static _Noreturn void call_resolver(const struct object *object, uint64_t resolver, int reply)
{
    struct link_map *loaded;
    const struct descriptor_path path = descriptor_path(enter_sandbox(object, S_IROTH, reply));
    void *library = dlopen(path.text, RTLD_LAZY);
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, (void *)&loaded))
        _exit(1);

    const uint64_t implementation = resolver_call(loaded->l_addr + resolver) - loaded->l_addr;
    _exit(write(reply, &implementation, sizeof(implementation)) < 0);
}

/* Loads the library, and calls the resolver. */
static struct error *resolver_run_in_library(const struct object *object, uint64_t resolver,
                                             uint64_t *implementation)
{
    SCOPED(child) struct child child = {0};
    int ends[2];

    if (IS_STATIC_BUILD)
        return error_new("this static build cannot load a library to ask its resolver");
    if (pipe2(ends, O_CLOEXEC))
        return error_errno(errno, "cannot make a pipe");

    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    TRY(child_fork(&child));
    if (!child.pid)
        call_resolver(object, resolver, theirs);
    close_if_open(&theirs);
    if (poll(&(struct pollfd){.fd = ours, .events = POLLIN}, 1, TIME_LIMIT_MS) <= 0 ||
        read(ours, implementation, sizeof(*implementation)) != sizeof(*implementation))
        return explain_no_answer(&child);
    return NULL;
}

static _Noreturn void start_program(const struct object *object)
{
    const int fd = enter_sandbox(object, S_IROTH | S_IXOTH, -1);
    sigset_t none;

    sigemptyset(&none);
    if (!sigprocmask(SIG_SETMASK, &none, NULL) && !ptrace(PTRACE_TRACEME, 0, NULL, NULL))
        fexecve(fd, (char *[]){"resolver", NULL}, (char *[]){NULL});
    _exit(1);
}

static bool await_trap(struct child *child, bool at_breakpoint, struct stop *registers)
{
    int status;
    pid_t changed;

    while (!(changed = waitpid(child->pid, &status, WNOHANG)) && clock_now() < child->deadline)
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND / 10}, NULL);
    if (changed < 0 || (changed && !WIFSTOPPED(status)))
        child->pid = 0;
    return changed > 0 && WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP &&
           stop_read(child->pid, at_breakpoint, registers);
}

/* Returns 0 if there is no such word. */
static uint64_t peek(const struct child *child, uint64_t address)
{
    errno = 0;

    const long word = ptrace(PTRACE_PEEKDATA, child->pid, address, NULL);
    return errno ? 0 : (uint64_t)word;
}

static bool run_to(struct child *child, uint64_t address, struct stop *registers)
{
    const uint64_t code = peek(child, address);

    return !ptrace(PTRACE_POKETEXT, child->pid, address, with_breakpoint(code)) &&
           !ptrace(PTRACE_CONT, child->pid, NULL, NULL) && await_trap(child, true, registers) &&
           registers->breakpoint == address && !ptrace(PTRACE_POKETEXT, child->pid, address, code);
}

/* A new stack has argc, our one argument, the NULLs that end argv and envp, and the auxiliary vector. */
static uint64_t entry_point(const struct child *child, uint64_t stack)
{
    uint64_t pair = stack + 4 * sizeof(uint64_t);

    for (uint64_t type; (type = peek(child, pair)) != AT_NULL && type != AT_ENTRY;)
        pair += sizeof(Elf64_auxv_t);
    return peek(child, pair + sizeof(uint64_t));
}

/* dlopen() refuses a program. It is started, and killed when its start-up has called the resolver. */
static struct error *resolver_run_in_program(const struct object *object, uint64_t resolver,
                                             uint64_t *implementation)
{
    SCOPED(child) struct child child = {0};
    struct stop registers;

    TRY(child_fork(&child));
    if (!child.pid)
        start_program(object);
    if (!await_trap(&child, false, &registers))
        return explain_no_answer(&child);

    const uint64_t bias = entry_point(&child, registers.sp) - object->header.e_entry;
    if (!run_to(&child, bias + resolver, &registers) || !run_to(&child, registers.return_address, &registers))
        return explain_no_answer(&child);
    *implementation = registers.result - bias;
    return NULL;
}

/* Finds a slot that the loader fills with what `resolver` returns. */
static bool find_slot(const struct object *object, uint64_t resolver, uint64_t *slot)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(object->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA || !(header.sh_flags & SHF_ALLOC))
            continue;

        struct reader entries = reader_at(object_section_bytes(object, section), 0);
        for (Elf64_Rela entry; relocations_next(&entries, &entry);) {
            if (ELF64_R_TYPE(entry.r_info) == ARCH_RELOCATION_IFUNC && (uint64_t)entry.r_addend == resolver) {
                *slot = entry.r_offset;
                return true;
            }
        }
    }
    return false;
}

static bool read_slot(int proc, const struct user_file *file, uint64_t resolver, uint64_t *implementation)
{
    uint64_t slot, address, unrelocated = 0;
    char path[32];

    if (!file->tid || !find_slot(file->module.object, resolver, &slot))
        return false;
    snprintf(path, sizeof(path), "%u/mem", file->tid);

    AUTO_CLOSE int memory = openat(proc, path, O_RDONLY | O_CLOEXEC);
    if (memory < 0 || !file_read_at(memory, &address, sizeof(address), file->bias + slot))
        return false;
    object_read(file->module.object, slot, &unrelocated, sizeof(unrelocated));
    *implementation = address - file->bias;
    return address != unrelocated;
}

/* glibc's resolvers read a private structure of their loader, so ours would mislead another glibc's. */
static bool needs_another_loader(const struct module *module)
{
    if (!elf_imports(module->object, "_rtld_global_ro"))
        return false;

    const struct load_list host = {.environment.root = -1};
    AUTO(object) struct object *ours = load_list_search(&host, object_soname(module->object));
    return !ours || !build_id_matches(&ours->build_id, &module->build_id);
}

static struct error *ask_child(const struct module *module, uint64_t resolver, uint64_t *implementation)
{
    const struct object *object = module->object;
    uint64_t slot;

    if (object_is_program(object)) {
        /* Only a slot makes sure that the resolver runs before main() does. */
        if (!find_slot(object, resolver, &slot))
            return error_new("the program never calls it");
        return resolver_run_in_program(object, resolver, implementation);
    }
    if (needs_another_loader(module))
        return error_new("its resolver needs another glibc than this system's");
    return resolver_run_in_library(object, resolver, implementation);
}

struct error *ifunc_resolve(int proc, const struct user_file *file, struct user_function *function)
{
    const uint64_t resolver = function->start;
    struct error *error = NULL;
    uint64_t file_offset;

    function->size = 0;
    if (!read_slot(proc, file, resolver, &function->start) &&
        (error = ask_child(&file->module, resolver, &function->start)))
        error = error_advise(error, "name one of its implementations%s",
                             file->tid ? "" : ", or give a running process with -p");
    else if (!object_file_offset(file->module.object, function->start, &file_offset))
        error = error_new("it lies outside that file, perhaps in the vDSO; probe a caller");
    return error ? error_context(error, "cannot find the implementation of the IFUNC %s in %s",
                                 function->name, file->module.path)
                 : NULL;
}
