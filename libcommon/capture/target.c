#include "capture/target.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "capture/cgroup.h"
#include "capture/cgroup_search.h"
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
    struct text cgroup_path; /* of a unit or a container */
    __u64 *departed;         /* with TARGET_NAMED: BPF's set, but as of the record that was last read */
    size_t found_at_start;
    struct shared_array shared;
    struct target_state *state; /* in it */
    struct bpf_link *fork_link;
    struct bpf_link *name_link;
    struct bpf_link *cgroup_link;
    struct bpf_link *new_cgroup_link;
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
    if (spec->names.count && !spec->follow)
        return TARGET_NAMED;
    if (spec->pids.count || spec->names.count || spec->command)
        return TARGET_PROCESSES;
    if (spec->tids.count)
        return TARGET_THREADS;
    return spec->cgroup || spec->unit || spec->container ? TARGET_CGROUP : TARGET_EVERYTHING;
}

static struct error *open_cgroup(struct target *target)
{
    const struct target_spec *spec = target->spec;

    if (spec->unit)
        TRY(cgroup_of_unit(spec->unit, &target->cgroup_path));
    if (spec->container)
        TRY(cgroup_of_container(spec->container, &target->cgroup_path));
    TRY_ALLOC(!target->cgroup_path.failed);
    TRY(cgroup_open(spec->cgroup ?: text_string(&target->cgroup_path), spec->unit, &target->cgroup));
    return cgroup_configure(target->cgroup, &target->settings.cgroup);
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

    fstatat(target->proc, "self/ns/pid", &namespace, 0); /* missing if the kernel has no pid namespaces */
    target->settings = (struct target_settings){
        .kind = kind_of(spec),
        .pid_namespace = namespace.st_ino == FIRST_PID_NAMESPACE ? 0 : (uint32_t)namespace.st_ino,
        .command_pid = command_pid,
        .maps_everything = spec->maps_everything,
        .follow_children = spec->follow || !(spec->pids.count || spec->tids.count ||
                                             (spec->command && spec->spares_children)),
        .excluded_pid = spec->exclude_self ? (uint32_t)getpid() : 0,
        .only_threads = spec->only_threads,
        .only_cpu = spec->only_cpu,
        .only_uid = spec->only_uid,
        .include_idle = spec->include_idle,
        .filter_by_cgroup_map = spec->cgroup_map,
        .filter_by_mount_namespace_map = spec->mount_namespace_map,
    };
    VECTOR_FOR_EACH (name, &spec->names)
        snprintf(target->settings.names[target->settings.name_count++], FILE_NAME_SIZE, "%s", *name);
    if (target->settings.kind == TARGET_NAMED)
        TRY_ALLOC(target->departed = calloc(MAX_PID / 64, sizeof(__u64)));
    if (target->settings.kind == TARGET_CGROUP)
        TRY(open_cgroup(target));
    *result = TAKE(target);
    return NULL;
}

void target_free(struct target *target)
{
    if (!target)
        return;
    bpf_link__destroy(target->fork_link);
    bpf_link__destroy(target->name_link);
    bpf_link__destroy(target->cgroup_link);
    bpf_link__destroy(target->new_cgroup_link);
    bpf_link__destroy(target->hotplug_link);
    shared_array_deinit(&target->shared);
    VECTOR_FOR_EACH (member, &target->members)
        close(member->pidfd);
    free(target->members.items);
    free(target->departed);
    cgroup_free(target->cgroup);
    text_deinit(&target->cgroup_path);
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
    bpf_program__set_autoload(bpf_object__find_program_by_name(bpf, "on_new_cgroup"),
                              settings->cgroup.parent_id);
    bpf_program__set_autoload(bpf_object__find_program_by_name(bpf, "on_new_name"), settings->name_count);
    bpf_map__set_max_entries(bpf_object__find_map_by_name(bpf, "departed"),
                             target->departed ? MAX_PID / 64 : 1);
    bpf_map__set_max_entries(bpf_object__find_map_by_name(bpf, "target_threads"),
                             (uint32_t)spec->tids.count + 1);
    if (spec->cgroup_map)
        TRY(use_pinned_set(bpf_object__find_map_by_name(bpf, "cgroup_filter"), spec->cgroup_map));
    if (spec->mount_namespace_map)
        TRY(use_pinned_set(bpf_object__find_map_by_name(bpf, "mntns_filter"), spec->mount_namespace_map));
    return NULL;
}

struct error *target_attach(struct target *target, struct bpf_object *bpf)
{
    AUTO_VECTOR struct pid_list in_cgroup = {0};

    TRY(shared_array_init(&target->shared, bpf, "target_state"));
    target->state = target->shared.memory;
    TRY(loader_attach(bpf_object__find_program_by_name(bpf, "on_fork"), &target->fork_link));
    TRY(loader_attach(bpf_object__find_program_by_name(bpf, "on_cgroup_move"), &target->cgroup_link));
    TRY(loader_attach(bpf_object__find_program_by_name(bpf, "on_new_cgroup"), &target->new_cgroup_link));
    TRY(loader_attach(bpf_object__find_program_by_name(bpf, "on_new_name"), &target->name_link));
    if (possible_cpu_count() > 1)
        TRY(loader_attach(bpf_object__find_program_by_name(bpf, "on_hotplug_step"), &target->hotplug_link));

    VECTOR_FOR_EACH (member, &target->members) {
        if (!is_alive(member->pidfd)) /* its pid may have been reused by now */
            continue;
        pid_set_put(target->state->followed, member->pid, true);
        if (member->tid && bpf_map_update_elem(bpf_object__find_map_fd_by_name(bpf, "target_threads"),
                                               &member->tid, &(bool){true}, 0))
            return error_errno(errno, "cannot mark thread %u", member->tid);
    }
    if (target->cgroup) {
        /* Unless BPF has just seen a newer one. */
        __sync_bool_compare_and_swap(&target->state->cgroup_id, 0, cgroup_id(target->cgroup));
        TRY(cgroup_list_processes(target->cgroup, &in_cgroup));
    }
    VECTOR_FOR_EACH (pid, &in_cgroup)
        pid_set_put(target->state->followed, *pid, true);
    TRY(process_search(target->proc, &target->spec->names, target->spec->tree, target->state->followed));
    for (uint32_t pid = 0; (target->cgroup || target->spec->names.count || target->spec->tree) &&
                           (pid = pid_set_next(target->state->followed, pid));)
        target->found_at_start++;
    return NULL;
}

struct large_frame_set *target_large_frames(const struct target *target)
{
    return target->state->large_frames;
}

void target_set_active(struct target *target, bool active)
{
    __atomic_store_n(&target->state->active, active, __ATOMIC_SEQ_CST);
}

bool target_follows(const struct target *target, uint32_t pid)
{
    if (target->settings.kind == TARGET_EVERYTHING || target->settings.maps_everything)
        return pid != 0;
    return pid_set_has(target->state->followed, pid) &&
           !(target->departed && pid_set_has(target->departed, pid));
}

/* BPF may be several execs ahead, so the records themselves have to tell which program they are of. */
static void track_departure(const struct target *target, const struct perf_record *record)
{
    bool may_match = false;

    if (record->kind == RECORD_EXEC || (record->kind == RECORD_THREAD_NAME && record->tid == record->pid))
        VECTOR_FOR_EACH (name, &target->spec->names)
            may_match |= name_matches(*name, record->name, true);
    if (may_match || record->kind == RECORD_FORK || record->kind == RECORD_EXEC)
        pid_set_put(target->departed, record->pid, record->kind == RECORD_EXEC && !may_match);
}

bool target_wants_record(const struct target *target, const struct perf_record *record)
{
    if (target->departed)
        track_departure(target, record);
    /* The record of a fork comes before BPF has heard of the child. */
    if (record->kind == RECORD_FORK)
        return (target->settings.follow_children || target->settings.maps_everything) &&
               target_follows(target, record->parent);
    return target_follows(target, record->pid);
}

void target_note_lost_records(const struct target *target)
{
    if (target->departed)
        memset(target->departed, 0, MAX_PID / 8);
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

/* Whether its members are all the processes that the run will ever need. */
static bool is_list(const struct target *target)
{
    return target_is_fixed(target) && !target->spec->names.count && !target->settings.maps_everything;
}

size_t target_most_processes(const struct target *target)
{
    return is_list(target) ? target->members.count : MAX_PID;
}

/* Searching the whole set would make half a megabyte of it resident. */
static struct error *list_members(const struct target *target, struct pid_list *pids)
{
    VECTOR_FOR_EACH (member, &target->members) {
        bool is_new = pid_set_has(target->state->followed, member->pid);

        VECTOR_FOR_EACH (pid, pids)
            is_new &= *pid != member->pid;
        if (is_new)
            TRY_ALLOC(VECTOR_PUSH(pids, member->pid));
    }
    return NULL;
}

struct error *target_list_running(const struct target *target, struct pid_list *pids)
{
    if (target->settings.kind == TARGET_EVERYTHING || target->settings.maps_everything)
        return procfs_list(target->proc, ".", pids);
    if (target->spec->command)
        return NULL;
    if (is_list(target))
        return list_members(target, pids);
    for (uint32_t pid = 0; (pid = pid_set_next(target->state->followed, pid));)
        TRY_ALLOC(VECTOR_PUSH(pids, pid));
    return NULL;
}

struct error *target_list_named(const struct target *target, struct pid_list *pids)
{
    AUTO_FREE __u64 *set = calloc(MAX_PID / 64, sizeof(*set));

    TRY_ALLOC(set);
    if (target->spec->command)
        return NULL;
    VECTOR_FOR_EACH (member, &target->members)
        pid_set_put(set, member->pid, true);
    TRY(process_search(target->proc, &target->spec->names, target->spec->tree, set));
    for (uint32_t pid = 0; (pid = pid_set_next(set, pid));)
        TRY_ALLOC(VECTOR_PUSH(pids, pid));
    return target->cgroup ? cgroup_list_processes(target->cgroup, pids) : NULL;
}

bool target_is_fixed(const struct target *target)
{
    return !target->settings.follow_children;
}

bool target_is_everything(const struct target *target)
{
    return target->settings.kind == TARGET_EVERYTHING;
}

int target_cgroup_directory(const struct target *target)
{
    return target->cgroup ? cgroup_directory(target->cgroup) : -1;
}

void target_describe_found(const struct target *target, struct text *line)
{
    if (target->cgroup_path.chars.count)
        text_printf(line, " (%s)", text_string(&target->cgroup_path));
    else if (target->spec->names.count || (target->spec->tree && !target->spec->command))
        text_printf(line, " (%zu now)", target->found_at_start);
}

void target_explain_silence(const struct target *target, struct text *line)
{
    const struct target_spec *spec = target->spec;
    const uint64_t left_out = target->state->left_out;

    if ((spec->names.count || target->cgroup) && !target->found_at_start && !target->state->has_found) {
        text_append(line, target->cgroup ? "; no process was in that cgroup"
                                         : "; no process had that name: `ps -e` shows the names");
        return;
    }
    if (spec->tree || !(spec->pids.count || spec->names.count))
        return;

    const uint64_t running = process_count_children(target->proc, target->state->followed);
    const uint64_t children = target->departed ? running : MAX(running, left_out);
    const char *whose = MAX(spec->pids.count, target->found_at_start) > 1 ? "their" : "its";

    if (children == 1)
        text_printf(line, "; %s child was not traced; add --tree", whose);
    else if (children)
        text_printf(line, "; %s %" PRIu64 " children were not traced; add --tree", whose, children);
    else if (left_out)
        text_append(line, "; other programs that it ran were not traced; add --tree");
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
    for (uint32_t pid = 0; (pid = pid_set_next(target->state->followed, pid));) {
        AUTO_CLOSE int pidfd = open_pidfd(pid);

        if (is_alive(pidfd))
            return VECTOR_PUSH(&target->members, (struct member){.pid = pid, .pidfd = take_fd(&pidfd)});
    }
    return false;
}

bool target_has_ended(struct target *target)
{
    if (target->settings.kind == TARGET_EVERYTHING || target->spec->names.count)
        return false;
    if (target->cgroup)
        return cgroup_has_ended(target->cgroup);
    while (target->members.count && member_has_ended(&target->members.items[target->members.count - 1]))
        close(target->members.items[--target->members.count].pidfd);
    return !target->members.count &&
           !(target->spec->follow && !target->spec->command && adopt_descendant(target));
}
