#include "capture/hooks.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "capture/perf_event.h"

/* Bits of perf_event_attr.config for the kprobe and uprobe event sources. */
enum {
    CONFIG_RETURN = 1,
    CONFIG_SEMAPHORE_SHIFT = 32,
};

/* The part of bpf_attr for a uprobe_multi link. */
struct uprobe_multi_attributes {
    uint32_t program, unused_target, attach_type, unused_flags;
    uint64_t path, offsets, semaphore_offsets, cookies;
    uint32_t count, is_return, pid, unused_padding;
};

/* bpf_link_info as Linux 6.7 has it for a kprobe. An older kernel leaves what it lacks as it was. */
struct perf_link_info {
    uint32_t type, id, program_id, unused_padding;
    uint32_t event_type, unused_reserved;
    uint64_t unused_name, unused_name_size_and_offset, unused_address, missed;
};

/* The same for a uprobe_multi link, since Linux 6.8. */
struct uprobe_multi_info {
    uint32_t type, id, program_id, unused_padding;
    uint64_t unused_arrays[4];
    uint32_t unused_path_size, count, flags, pid;
};

enum {
    LINKED_KPROBE = 3,
    LINKED_KRETPROBE = 4,
};

static uint32_t event_source_type(const char *source)
{
    char path[64];

    snprintf(path, sizeof(path), "/sys/bus/event_source/devices/%s/type", source);
    return (uint32_t)file_read_number(path, 0, UINT32_MAX);
}

/* The program runs on all CPUs, whichever one the event is opened on. */
static int open_event(const struct perf_event_attr *event, uint32_t tid)
{
    return tid ? perf_event_open(event, (int)tid, -1) : perf_event_open(event, -1, sched_getcpu());
}

/* Never with `inherit`: that makes the target's fork fail. */
static int open_uprobe(int file, uint64_t file_offset, uint64_t config, uint32_t tid)
{
    const struct descriptor_path path = descriptor_path(file);

    return open_event(&(struct perf_event_attr){.type = event_source_type("uprobe"),
                                                .config = config,
                                                .uprobe_path = (uintptr_t)path.text,
                                                .probe_offset = file_offset},
                      tid);
}

static int open_site(const struct attachment *site, uint32_t tid)
{
    const uint64_t config = site->is_return ? CONFIG_RETURN : 0;

    if (site->kind == ATTACH_UPROBE)
        return open_uprobe(site->user.module->object->fd, breakpoint_file_offset(&site->user),
                           config | site->user.semaphore_file_offset << CONFIG_SEMAPHORE_SHIFT, tid);
    if (site->kind == ATTACH_KPROBE)
        return open_event(&(struct perf_event_attr){.type = event_source_type("kprobe"),
                                                    .config = config,
                                                    .kprobe_func = (uintptr_t)site->name,
                                                    .probe_offset = site->offset},
                          tid);
    return open_event(&(struct perf_event_attr){.type = PERF_TYPE_TRACEPOINT, .config = site->tracepoint_id},
                      tid);
}

int hook_through_perf(int program, const struct attachment *site, uint32_t tid, uint64_t cookie)
{
    AUTO_CLOSE int fd = open_site(site, tid);
    const struct bpf_link_create_opts link = {.sz = sizeof(link), .perf_event.bpf_cookie = cookie};

    return fd < 0 ? -1 : bpf_link_create(program, fd, BPF_PERF_EVENT, &link);
}

int hook_breakpoint(int file, uint64_t file_offset, uint64_t semaphore_file_offset, uint32_t tid)
{
    return open_uprobe(file, file_offset, semaphore_file_offset << CONFIG_SEMAPHORE_SHIFT, tid);
}

static int create_uprobe_multi(const struct uprobe_multi_attributes *attributes)
{
    return (int)syscall(SYS_bpf, BPF_LINK_CREATE, attributes, sizeof(*attributes));
}

bool hook_has_uprobe_multi(void)
{
    const struct bpf_insn do_nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                          {.code = BPF_JMP | BPF_EXIT}};
    const struct bpf_prog_load_opts load = {.sz = sizeof(load),
                                            .expected_attach_type = ATTACH_TYPE_UPROBE_MULTI};
    AUTO_CLOSE int program =
        bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", do_nothing, ARRAY_SIZE(do_nothing), &load);
    struct uprobe_multi_attributes trial = {
        .program = (uint32_t)program,
        .attach_type = ATTACH_TYPE_UPROBE_MULTI,
        .path = (uintptr_t)"/",
        .offsets = (uintptr_t)&(uint64_t){0},
        .count = 1,
    };

    /* A kernel with uprobe_multi rejects the directory with EBADF; others reject the attach type. */
    if (program < 0 || create_uprobe_multi(&trial) >= 0 || errno != EBADF)
        return false;
    /* At first `pid` matched only the main thread. The fix for that also made a negative pid EINVAL. */
    trial.pid = UINT32_MAX;
    return create_uprobe_multi(&trial) < 0 && errno == EINVAL;
}

int hook_uprobe_multi(int program, const struct attachment *sites, const uint64_t *numbers, size_t count,
                      uint32_t pid)
{
    const struct descriptor_path path = descriptor_path(sites[numbers[0]].user.module->object->fd);
    AUTO_FREE uint64_t *offsets = calloc(2 * count, sizeof(*offsets));

    if (!offsets)
        return -1;
    for (size_t i = 0; i < count; i++) {
        offsets[i] = breakpoint_file_offset(&sites[numbers[i]].user);
        offsets[count + i] = sites[numbers[i]].user.semaphore_file_offset;
    }
    return create_uprobe_multi(&(struct uprobe_multi_attributes){
        .program = (uint32_t)program,
        .attach_type = ATTACH_TYPE_UPROBE_MULTI,
        .path = (uintptr_t)path.text,
        .offsets = (uintptr_t)offsets,
        .semaphore_offsets = (uintptr_t)(offsets + count),
        .cookies = (uintptr_t)numbers,
        .count = (uint32_t)count,
        .is_return = sites[numbers[0]].is_return,
        .pid = pid,
    });
}

uint32_t hook_uprobe_multi_pid(int link)
{
    struct uprobe_multi_info info = {0};

    return bpf_obj_get_info_by_fd(link, &info, &(uint32_t){sizeof(info)}) ? 0 : info.pid;
}

static void bpf_object_release(struct bpf_object **bpf)
{
    const int code = errno;

    bpf_object__close(*bpf);
    errno = code;
}

int hook_load_copy(const struct bpf_object_skeleton *skeleton, const char *name, const char *function)
{
    const struct bpf_object_open_opts open = {.sz = sizeof(open), .object_name = skeleton->name};
    AUTO(bpf_object) struct bpf_object *copy = bpf_object__open_mem(skeleton->data, skeleton->data_sz, &open);
    if (!copy)
        return -1;

    struct bpf_program *wanted = bpf_object__find_program_by_name(copy, name);
    for (struct bpf_program *program = NULL; (program = bpf_object__next_program(copy, program));)
        bpf_program__set_autoload(program, program == wanted);
    for (struct bpf_map *map = NULL; (map = bpf_object__next_map(copy, map));)
        if (bpf_map__reuse_fd(map, bpf_object__find_map_fd_by_name(*skeleton->obj, bpf_map__name(map))))
            return -1;
    if ((function && bpf_program__set_attach_target(wanted, 0, function)) || bpf_object__load(copy))
        return -1;
    return fcntl(bpf_program__fd(wanted), F_DUPFD_CLOEXEC, 0);
}

int hook_through_trampoline(const struct bpf_object_skeleton *skeleton, const struct attachment *site,
                            uint64_t cookie)
{
    AUTO_CLOSE int program = hook_load_copy(skeleton, site->is_return ? "on_fexit" : "on_fentry", site->name);
    const struct bpf_link_create_opts link = {.sz = sizeof(link), .tracing.cookie = cookie};

    return program < 0
               ? -1
               : bpf_link_create(program, 0, site->is_return ? BPF_TRACE_FEXIT : BPF_TRACE_FENTRY, &link);
}

struct hook_misses hook_misses(int link)
{
    struct perf_link_info info = {0};
    struct bpf_prog_info program_info = {0};

    if (bpf_obj_get_info_by_fd(link, &info, &(uint32_t){sizeof(info)}))
        return (struct hook_misses){0};

    AUTO_CLOSE int program = bpf_prog_get_fd_by_id(info.program_id);
    const bool is_kprobe = info.type == BPF_LINK_TYPE_PERF_EVENT &&
                           (info.event_type == LINKED_KPROBE || info.event_type == LINKED_KRETPROBE);

    if (program >= 0)
        bpf_obj_get_info_by_fd(program, &program_info, &(uint32_t){sizeof(program_info)});
    return (struct hook_misses){.program_id = info.program_id,
                                .of_program = program_info.recursion_misses,
                                .of_link = is_kprobe ? info.missed : 0,
                                .knows_link = is_kprobe};
}

uint64_t hook_dropped_returns(int program, int link)
{
    const uint64_t argument = (uint64_t)link;
    struct bpf_test_run_opts run = {.sz = sizeof(run), .ctx_in = &argument, .ctx_size_in = sizeof(argument)};

    return bpf_prog_test_run_opts(program, &run) ? 0 : run.retval;
}
