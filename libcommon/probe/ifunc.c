#include "probe/ifunc.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <link.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "object/elf_symbols.h"

enum {
    NOBODY = 65534,
    TIME_LIMIT_MS = 2000,
};

/* Finds a slot that the loader fills with what `resolver` returns. */
static bool find_slot(const struct object *object, uint64_t resolver, uint64_t *slot)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(object->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA || !(header.sh_flags & SHF_ALLOC))
            continue;

        for (struct reader entries = reader_at(object_section_bytes(object, section), 0);
             reader_left(&entries);) {
            Elf64_Rela entry;

            reader_copy(&entries, &entry, sizeof(entry));
            if (ELF64_R_TYPE(entry.r_info) == R_X86_64_IRELATIVE && (uint64_t)entry.r_addend == resolver) {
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

static bool drop_privileges(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    const struct rlimit zero = {0, 0};

    if ((!getuid() || !geteuid()) &&
        (setgroups(0, NULL) || setresgid(NOBODY, NOBODY, NOBODY) || setresuid(NOBODY, NOBODY, NOBODY)))
        return false;
    return !syscall(SYS_capset, &header, none) && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !prctl(PR_SET_PDEATHSIG, SIGKILL) && !setrlimit(RLIMIT_NPROC, &zero) &&
           !setrlimit(RLIMIT_CORE, &zero) && setsid() >= 0 && !clearenv();
}

static bool close_all_but(int one, int other)
{
    const unsigned low = (unsigned)MIN(one, other), high = (unsigned)MAX(one, other);

    return (!low || !close_range(0, low - 1, 0)) && (high == low + 1 || !close_range(low + 1, high - 1, 0)) &&
           !close_range(high + 1, ~0U, 0);
}

static _Noreturn void run_resolver(const struct object *object, uint64_t resolver, int reply)
{
    /* Anyone may read a copy. */
    const struct object *readable = object->status.st_mode & S_IROTH ? object : object_copy(object);
    struct link_map *loaded;
    char path[32];

    if (!readable || !close_all_but(readable->fd, reply) || !drop_privileges())
        _exit(1);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", readable->fd);

    void *library = dlopen(path, RTLD_LAZY);
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, (void *)&loaded))
        _exit(1);

    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives the load address as a number
    const uint64_t implementation = ((uint64_t (*)(void))(loaded->l_addr + resolver))() - loaded->l_addr;
    _exit(write(reply, &implementation, sizeof(implementation)) < 0);
}

static struct error *ask_child(const struct object *object, uint64_t resolver, uint64_t *implementation)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC))
        return error_errno(errno, "cannot make a pipe");

    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    const pid_t child = fork();
    if (child < 0)
        return error_errno(errno, "cannot fork");
    if (!child)
        run_resolver(object, resolver, theirs);
    close_if_open(&theirs);

    const bool is_in_time = poll(&(struct pollfd){.fd = ours, .events = POLLIN}, 1, TIME_LIMIT_MS) > 0;
    const bool has_answer =
        is_in_time && read(ours, implementation, sizeof(*implementation)) == sizeof(*implementation);
    kill(child, SIGKILL);
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    if (!is_in_time)
        return error_errno(ETIMEDOUT, "its resolver gave no answer");
    return has_answer ? NULL : error_new("its file cannot be loaded by itself");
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

struct error *ifunc_resolve(int proc, const struct user_file *file, uint64_t resolver,
                            uint64_t *implementation)
{
    uint64_t file_offset;

    if (!read_slot(proc, file, resolver, implementation)) {
        if (needs_another_loader(&file->module))
            return error_new("its resolver needs another glibc than this system's");
        TRY(ask_child(file->module.object, resolver, implementation));
    }
    if (!object_file_offset(file->module.object, *implementation, &file_offset))
        return error_new("it lies outside that file, perhaps in the vDSO");
    return NULL;
}
