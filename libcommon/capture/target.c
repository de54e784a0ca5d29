#include "capture/target.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "capture/cgroup.h"
#include "capture/loader.h"
#include "capture/perf_event.h"

#define FIRST_PID_NAMESPACE 0xeffffffcU /* the kernel's PROC_PID_INIT_INO */

/* A process or thread that the user named. */
struct member {
    uint32_t pid;
    uint32_t tid; /* 0 for the whole process */
    int pidfd;
};

struct target {
    const struct target_spec *spec;
    struct target_settings settings;
    int proc;
    VECTOR(struct member) members; /* those not known to have ended */
    struct cgroup *cgroup;
    struct shared_array shared;
    struct target_state *state; /* in it */
    struct bpf_link *fork_link;
    struct bpf_link *cgroup_link;
    struct bpf_link *hotplug_link;
};

static int open_pidfd(uint32_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

static bool is_alive(int pidfd)
{
    return pidfd >= 0 && poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) == 0;
}

static struct error *add_member(struct target *target, uint32_t id, bool is_thread)
{
    const char *noun = is_thread ? "thread" : "process";
    uint32_t pid;
    const bool is_in_proc = procfs_process_of(target->proc, id, &pid);

    if (!is_in_proc && id <= INT32_MAX && getpgid((pid_t)id) >= 0)
        return error_new("/proc hides %s %u, as with its option hidepid; it takes CAP_SYS_PTRACE to see it",
                         noun, id);
    if (!is_in_proc)
        return error_new("there is no %s %u; `ps -e%s` lists the ids of this pid namespace", noun, id,
                         is_thread ? "L" : "");
    if (!is_thread && pid != id)
        return error_new("%u is a thread of process %u; use -p %u for the whole process", id, pid, pid);

    AUTO_CLOSE int pidfd = open_pidfd(pid);
    if (pidfd < 0 && errno != ESRCH)
        return error_errno(errno, "cannot watch %s %u", noun, id);
    if (!is_alive(pidfd))
        return error_new("%s %u has already exited; name one that is running", noun, id);
    TRY_ALLOC(VECTOR_PUSH(&target->members, (struct member){pid, is_thread ? id : 0, take_fd(&pidfd)}));
    return NULL;
}

static enum target_kind kind_of(const struct target_spec *spec)
{
    if (spec->pids.count || spec->command)
        return TARGET_PROCESSES;
    if (spec->tids.count)
        return TARGET_THREADS;
    return spec->cgroup ? TARGET_CGROUP : TARGET_EVERYTHING;
}

struct error *target_open(const struct target_spec *spec, uint32_t command_pid, struct target **result)
{
    AUTO(target) struct target *target = malloc(sizeof(*target));
    struct stat namespace = {.st_ino = FIRST_PID_NAMESPACE};

    TRY_ALLOC(target);
    *target = (struct target){.spec = spec, .proc = -1};
    TRY(procfs_open(&target->proc));
    VECTOR_FOR_EACH (pid, &spec->pids)
        TRY(add_member(target, *pid, false));
    VECTOR_FOR_EACH (tid, &spec->tids)
        TRY(add_member(target, *tid, true));
    if (command_pid)
        TRY(add_member(target, command_pid, false));
    if (spec->cgroup)
        TRY(cgroup_open(spec->cgroup, &target->cgroup));

    fstatat(target->proc, "self/ns/pid", &namespace, 0); /* missing if the kernel has no pid namespaces */
    target->settings = (struct target_settings){
        .kind = kind_of(spec),
        .pid_namespace = namespace.st_ino == FIRST_PID_NAMESPACE ? 0 : (uint32_t)namespace.st_ino,
        .command_pid = command_pid,
        .follow_children =
            spec->follow || spec->command || spec->cgroup || kind_of(spec) == TARGET_EVERYTHING,
        .excluded_pid = spec->exclude_self ? (uint32_t)getpid() : 0,
        .only_threads = spec->only_threads,
        .only_cpu = spec->only_cpu,
        .only_uid = spec->only_uid,
        .include_idle = spec->include_idle,
        .filter_by_cgroup_map = spec->cgroup_map,
        .filter_by_mount_namespace_map = spec->mount_namespace_map,
        .cgroup_id = target->cgroup ? cgroup_id(target->cgroup) : 0,
    };
    *result = TAKE(target);
    return NULL;
}

void target_free(struct target *target)
{
    if (!target)
        return;
    bpf_link__destroy(target->fork_link);
    bpf_link__destroy(target->cgroup_link);
    bpf_link__destroy(target->hotplug_link);
    shared_array_deinit(&target->shared);
    VECTOR_FOR_EACH (member, &target->members)
        close(member->pidfd);
    free(target->members.items);
    cgroup_free(target->cgroup);
    close_if_open(&target->proc);
    free(target);
}

static struct error *use_pinned_set(struct bpf_map *map, const char *path)
{
    AUTO_CLOSE int fd = bpf_obj_get(path);
    struct bpf_map_info info = {0};

    if (fd < 0 && errno == ENOENT)
        return error_advise(error_errno(errno, "cannot open the pinned map %s", path),
                            "make it with `bpftool map create`");
    if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){sizeof(info)}))
        return error_errno(errno, "cannot open the pinned map %s", path);
    if (info.key_size != sizeof(uint64_t))
        return error_new("the pinned map %s has keys of %u bytes; they must be 64-bit ids", path,
                         info.key_size);
    return bpf_map__reuse_fd(map, fd) ? error_errno(errno, "cannot use the pinned map %s", path) : NULL;
}

struct error *target_configure(const struct target *target, struct bpf_object *bpf,
                               struct target_settings *settings)
{
    const struct target_spec *spec = target->spec;

    *settings = target->settings;
    bpf_program__set_autoload(bpf_object__find_program_by_name(bpf, "on_fork"),
                              settings->kind != TARGET_EVERYTHING);
    bpf_program__set_autoload(bpf_object__find_program_by_name(bpf, "on_cgroup_move"), target->cgroup);
    bpf_map__set_max_entries(bpf_object__find_map_by_name(bpf, "target_threads"),
                             (uint32_t)spec->tids.count + 1);
    if (spec->cgroup_map)
        TRY(use_pinned_set(bpf_object__find_map_by_name(bpf, "cgroup_filter"), spec->cgroup_map));
    if (spec->mount_namespace_map)
        TRY(use_pinned_set(bpf_object__find_map_by_name(bpf, "mntns_filter"), spec->mount_namespace_map));
    return NULL;
}

static void follow(struct target *target, uint32_t pid)
{
    __atomic_fetch_or(&target->state->followed[pid % MAX_PID / 64], 1ULL << pid % 64, __ATOMIC_SEQ_CST);
}

struct error *target_attach(struct target *target, struct bpf_object *bpf)
{
    AUTO_VECTOR struct pid_list in_cgroup = {0};

    TRY(shared_array_init(&target->shared, bpf, "target_state"));
    target->state = target->shared.memory;
    TRY(loader_attach(bpf_object__find_program_by_name(bpf, "on_fork"), &target->fork_link));
    TRY(loader_attach(bpf_object__find_program_by_name(bpf, "on_cgroup_move"), &target->cgroup_link));
    if (possible_cpu_count() > 1)
        TRY(loader_attach(bpf_object__find_program_by_name(bpf, "on_hotplug_step"), &target->hotplug_link));

    VECTOR_FOR_EACH (member, &target->members) {
        if (!is_alive(member->pidfd)) /* its pid may have been reused by now */
            continue;
        follow(target, member->pid);
        if (member->tid && bpf_map_update_elem(bpf_object__find_map_fd_by_name(bpf, "target_threads"),
                                               &member->tid, &(bool){true}, 0))
            return error_errno(errno, "cannot mark thread %u", member->tid);
    }
    if (target->cgroup)
        TRY(cgroup_list_processes(target->cgroup, &in_cgroup));
    VECTOR_FOR_EACH (pid, &in_cgroup)
        follow(target, *pid);
    return NULL;
}

void target_set_active(struct target *target, bool active)
{
    __atomic_store_n(&target->state->active, active, __ATOMIC_SEQ_CST);
}

bool target_follows(const struct target *target, uint32_t pid)
{
    if (target->settings.kind == TARGET_EVERYTHING)
        return pid != 0;
    return __atomic_load_n(&target->state->followed[pid % MAX_PID / 64], __ATOMIC_RELAXED) >> pid % 64 & 1;
}

bool target_follows_child_of(const struct target *target, uint32_t parent)
{
    return target->settings.follow_children && target_follows(target, parent);
}

void target_note_mapping(const struct target *target, uint32_t pid)
{
    __atomic_fetch_add(&target->state->mapping_epochs[pid % MAPPING_EPOCHS], 1, __ATOMIC_SEQ_CST);
}

bool target_has_new_cpu(const struct target *target, enum per_cpu_events kind)
{
    return __atomic_load_n(&target->state->hotplug_since[kind], __ATOMIC_SEQ_CST);
}

uint64_t target_take_new_cpu(const struct target *target, enum per_cpu_events kind)
{
    return __atomic_exchange_n(&target->state->hotplug_since[kind], 0, __ATOMIC_SEQ_CST);
}

/* Returns the lowest followed pid above `pid`, or 0. */
static uint32_t next_followed(const struct target *target, uint32_t pid)
{
    while (++pid < MAX_PID) {
        if (!target->state->followed[pid / 64])
            pid |= 63;
        else if (target_follows(target, pid))
            return pid;
    }
    return 0;
}

struct error *target_list_running(const struct target *target, struct pid_list *pids)
{
    if (target->settings.kind == TARGET_EVERYTHING)
        return procfs_list(target->proc, ".", pids);
    for (uint32_t pid = 0; !target->spec->command && (pid = next_followed(target, pid));)
        TRY_ALLOC(VECTOR_PUSH(pids, pid));
    return NULL;
}

static bool is_listed(const struct pid_list *pids, uint32_t pid)
{
    VECTOR_FOR_EACH (listed, pids)
        if (*listed == pid)
            return true;
    return false;
}

struct error *target_list_named(const struct target *target, struct pid_list *pids)
{
    VECTOR_FOR_EACH (member, &target->members)
        if (!target->spec->command && !is_listed(pids, member->pid))
            TRY_ALLOC(VECTOR_PUSH(pids, member->pid));
    return target->cgroup ? cgroup_list_processes(target->cgroup, pids) : NULL;
}

bool target_is_fixed(const struct target *target)
{
    return !target->settings.follow_children;
}

int target_proc(const struct target *target)
{
    return target->proc;
}

int target_exit_fd(const struct target *target)
{
    return target->members.count ? target->members.items[target->members.count - 1].pidfd : -1;
}

static bool member_has_ended(const struct member *member)
{
    return !is_alive(member->pidfd) ||
           (member->tid && tgkill((pid_t)member->pid, (pid_t)member->tid, 0) && errno == ESRCH);
}

/* Makes a member of one descendant that is still running, if there is one. */
static bool adopt_descendant(struct target *target)
{
    for (uint32_t pid = 0; (pid = next_followed(target, pid));) {
        AUTO_CLOSE int pidfd = open_pidfd(pid);

        if (is_alive(pidfd))
            return VECTOR_PUSH(&target->members, (struct member){.pid = pid, .pidfd = take_fd(&pidfd)});
    }
    return false;
}

bool target_has_ended(struct target *target)
{
    if (target->settings.kind == TARGET_EVERYTHING)
        return false;
    if (target->cgroup)
        return cgroup_has_ended(target->cgroup);
    while (target->members.count && member_has_ended(&target->members.items[target->members.count - 1]))
        close(target->members.items[--target->members.count].pidfd);
    return !target->members.count &&
           !(target->spec->follow && !target->spec->command && adopt_descendant(target));
}
