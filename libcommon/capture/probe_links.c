#include "capture/probe_links.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>

#include "base/capability.h"
#include "capture/hooks.h"
#include "probe/sites/kernel_sites.h"

enum {
    MAX_PENDING_CALLS = 16384, /* whose entries wait for their returns */
    MAX_CLOSERS = 32,
    KERNEL_ENOTSUPP = 524,
};

static const char *const programs[] = {
    [ATTACH_UPROBE] = "on_uprobe",
    [ATTACH_KPROBE] = "on_kprobe",
    [ATTACH_TRACEPOINT] = "on_tracepoint",
};

static const char dropped_returns[] = "count_dropped_returns";
static const char compat_syscalls[] = "note_compat_syscall";

/* A tool need not have every program. */
static void set_autoload(struct bpf_object *bpf, const char *name, bool autoload)
{
    struct bpf_program *program = name ? bpf_object__find_program_by_name(bpf, name) : NULL;

    if (program)
        bpf_program__set_autoload(program, autoload);
}

/* A tool that runs no bytecode lacks some of the maps. */
static void resize_map(struct bpf_object *bpf, const char *name, size_t entries)
{
    struct bpf_map *map = bpf_object__find_map_by_name(bpf, name);

    if (map)
        bpf_map__set_max_entries(map, (uint32_t)MAX(entries, 1));
}

static bool is_on_syscall(const struct attachment *site)
{
    if (site->kind == ATTACH_TRACEPOINT)
        return site->syscall || !strcmp(site->group, "syscalls");
    return site->kind != ATTACH_UPROBE && has_prefix(site->name, ARCH_SYSCALL_PREFIX);
}

struct error *probe_links_configure(struct probe_links *links, const struct plan *plan,
                                    struct bpf_object *bpf, bool is_plain)
{
    struct bpf_program *plain = bpf_object__find_program_by_name(bpf, "on_plain_uprobe");
    bool needed[ARRAY_SIZE(programs)] = {0};

    links->plan = plan;
    VECTOR_FOR_EACH (site, &plan->attachments) {
        needed[site->kind] = true;
        links->has_blind_spot[BLIND_TO_COMPAT_SYSCALL] |= is_on_syscall(site);
        links->has_blind_spot[BLIND_TO_DEEP_RETURN] |= site->kind == ATTACH_UPROBE && site->is_return;
    }
    set_autoload(bpf, compat_syscalls, links->has_blind_spot[BLIND_TO_COMPAT_SYSCALL]);
    for (size_t kind = 0; kind < ARRAY_SIZE(programs); kind++)
        set_autoload(bpf, programs[kind], needed[kind]);
    /* These are loaded later, from copies of the object. */
    set_autoload(bpf, "on_fentry", false);
    set_autoload(bpf, "on_fexit", false);
    set_autoload(bpf, dropped_returns, false);

    links->uprobe = bpf_object__find_program_by_name(bpf, programs[ATTACH_UPROBE]);
    if (plain) {
        bpf_program__set_autoload(is_plain ? links->uprobe : plain, false);
        links->uprobe = is_plain ? plain : links->uprobe;
        bpf_program__set_autoload(links->uprobe, needed[ATTACH_UPROBE]);
    }
    links->uses_uprobe_multi = needed[ATTACH_UPROBE] && hook_has_uprobe_multi();
    if (links->uses_uprobe_multi)
        bpf_program__set_expected_attach_type(links->uprobe, ATTACH_TYPE_UPROBE_MULTI);
    resize_map(bpf, "sites", plan->sites.count);
    resize_map(bpf, "bytecode", plan->code.count);
    resize_map(bpf, "entries", plan->has_entries ? MAX_PENDING_CALLS : 1);
    return NULL;
}

static struct error *fill_map(const struct bpf_object *bpf, const char *name, const void *items, size_t count,
                              size_t size)
{
    const int map = bpf_object__find_map_fd_by_name(bpf, name);

    for (uint32_t i = 0; i < count; i++)
        if (bpf_map_update_elem(map, &i, (const char *)items + i * size, BPF_ANY))
            return error_errno(errno, "cannot fill the BPF table %s", name);
    return NULL;
}

/* Returns NULL if the errno suggests no hint. */
static const char *hint_for(const struct attachment *site, int code)
{
    if (code == EMFILE)
        return "raise `ulimit -n`";
    if (code == ENOMEM || code == ENFILE)
        return NULL;
    if (site->kind == ATTACH_FENTRY && !kernel_has_kprobes())
        return "this kernel has no kprobes, and will not give fentry for it; use a tracepoint, or sys_NAME "
               "for a system call";
    if (code == EPERM || code == EACCES)
        return capability_is_held(CAP_SYS_ADMIN)
                   ? "lockdown or a security module may forbid it"
                   : "this kernel may want CAP_SYS_ADMIN for it: run it as root, with sudo";
    if (site->kind == ATTACH_UPROBE && code == KERNEL_ENOTSUPP)
        return site->is_return || site->user.provider
                   ? "the kernel cannot step the instruction there"
                   : "the kernel cannot step that instruction; try the next, with +OFFSET";
    if (site->kind == ATTACH_UPROBE && access("/sys/bus/event_source/devices/uprobe", F_OK))
        return "this kernel has no uprobes, or /sys is not mounted";
    if (site->kind == ATTACH_UPROBE)
        return code == EIO ? "its file system does not support uprobes; probe a copy on another" : NULL;
    if (site->kind == ATTACH_TRACEPOINT)
        return NULL;
    if (code == EILSEQ)
        return "that is not the start of an instruction; see `gdb -ex 'disassemble NAME' vmlinux`";
    if (code == EADDRNOTAVAIL)
        return "several functions have that name; probe a caller";
    return "it may be inlined, or barred from probes; {prefix}trace --list shows what can be probed";
}

struct error *probe_links_keep(struct probe_links *links, const struct attachment *site, int fd,
                               struct descriptors *kept)
{
    const int code = errno;

    if (fd >= 0) {
        if (!VECTOR_PUSH(kept, fd)) {
            close(fd);
            return error_no_memory();
        }
        if (site->kind == ATTACH_KPROBE && site->is_return)
            TRY_ALLOC(VECTOR_PUSH(&links->kretprobes, fd));
        return NULL;
    }
    if (code == ESRCH && site->kind == ATTACH_UPROBE) /* that thread has just exited */
        return NULL;
    if (site->is_optional && code != EMFILE && code != EPERM && code != EACCES) {
        TRY_ALLOC(map_put(&links->refused, (uintptr_t)site, (void *)site));
        return NULL;
    }

    const char *hint = hint_for(site, code);
    struct error *error = code == KERNEL_ENOTSUPP ? error_new("cannot probe %s", site->name)
                                                  : error_errno(code, "cannot probe %s", site->name);
    return probe_blame(site->probe, site->probe->spec.name_span,
                       hint ? error_advise(error, "%s", hint) : error);
}

struct closing {
    const struct descriptors *fds;
    size_t next;
};

static void *close_some(void *context)
{
    struct closing *closing = context;

    for (size_t i; (i = __atomic_fetch_add(&closing->next, 1, __ATOMIC_RELAXED)) < closing->fds->count;)
        close(closing->fds->items[i]);
    return NULL;
}

/* Closing a link waits until no CPU can be running its program, so the waits are made to overlap. */
void descriptors_deinit(struct descriptors *fds)
{
    struct closing closing = {.fds = fds};
    pthread_t closers[MAX_CLOSERS];
    size_t started = 0;

    while (started + 1 < fds->count && started < MAX_CLOSERS &&
           !pthread_create(&closers[started], NULL, close_some, &closing))
        started++;
    close_some(&closing);
    while (started > 0)
        pthread_join(closers[--started], NULL);
    free(fds->items);
    *fds = (struct descriptors){0};
}

static int program_fd(const struct probe_links *links, const char *name)
{
    return bpf_program__fd(bpf_object__find_program_by_name(*links->skeleton->obj, name));
}

/* A tracepoint takes a program only once, so the nth site on each gets the nth copy of ours. */
static int program_for(struct probe_links *links, const struct attachment *site)
{
    size_t earlier = 0;

    for (const struct attachment *other = links->plan->attachments.items; other < site; other++)
        earlier += other->kind == ATTACH_TRACEPOINT && other->tracepoint_id == site->tracepoint_id;
    if (site->kind != ATTACH_TRACEPOINT || !earlier)
        return program_fd(links, programs[site->kind]);
    while (links->program_copies.count < earlier) {
        AUTO_CLOSE int copy = hook_load_copy(links->skeleton, programs[ATTACH_TRACEPOINT], NULL);

        if (copy < 0 || !VECTOR_PUSH(&links->program_copies, copy))
            return -1;
        take_fd(&copy);
    }
    return links->program_copies.items[earlier - 1];
}

static int attach_kernel_site(struct probe_links *links, const struct attachment *site, size_t number)
{
    if (site->kind == ATTACH_FENTRY)
        return hook_through_trampoline(links->skeleton, site, number);

    const int program = program_for(links, site);
    return program < 0 ? -1 : hook_through_perf(program, site, 0, number);
}

static struct error *watch_for_compat_syscalls(struct probe_links *links)
{
    AUTO_CLOSE int link = bpf_raw_tracepoint_open("sys_enter", program_fd(links, compat_syscalls));

    if (link < 0)
        return error_errno(errno, "cannot watch for 32-bit system calls");
    TRY_ALLOC(VECTOR_PUSH(&links->fds, link));
    take_fd(&link);
    return NULL;
}

struct error *probe_links_attach(struct probe_links *links, const struct bpf_object_skeleton *skeleton,
                                 int proc, const struct pid_list *pids)
{
    const struct plan *plan = links->plan;
    const struct bpf_object *bpf = *skeleton->obj;

    links->skeleton = skeleton;
    links->proc = proc;
    TRY(fill_map(bpf, "sites", plan->sites.items, plan->sites.count, sizeof(*plan->sites.items)));
    TRY(fill_map(bpf, "bytecode", plan->code.items, plan->code.count, sizeof(*plan->code.items)));
    for (size_t i = 0; i < plan->attachments.count; i++) {
        const struct attachment *site = &plan->attachments.items[i];

        if (site->kind != ATTACH_UPROBE)
            TRY(probe_links_keep(links, site, attach_kernel_site(links, site, i), &links->fds));
    }
    TRY(uprobe_links_attach(links, pids));
    if (links->refused.count == plan->attachments.count)
        return error_new("the kernel refused each of the %zu places that match", links->refused.count);
    return links->has_blind_spot[BLIND_TO_COMPAT_SYSCALL] ? watch_for_compat_syscalls(links) : NULL;
}

static void warn_of_blind_spots(struct probe_links *links, struct text *warnings)
{
    static const char *const messages[BLIND_SPOT_COUNT] = {
        [BLIND_TO_COMPAT_SYSCALL] = "makes 32-bit system calls, which a probe on a system call does not see; "
                                    "t:raw_syscalls:sys_enter does, by their 32-bit numbers",
        [BLIND_TO_DEEP_RETURN] =
            "has reached the kernel's limit of 64 pending returns in a thread, and any "
            "deeper ones were missed; a probe at a ret instruction, with +OFFSET, has no limit",
    };
    const int map = bpf_object__find_map_fd_by_name(*links->skeleton->obj, "blind_spots");

    for (uint32_t spot = 0, pid; spot < BLIND_SPOT_COUNT; spot++) {
        if (links->has_blind_spot[spot] && !bpf_map_lookup_elem(map, &spot, &pid) && pid) {
            text_printf(warnings, "process %" PRIu32 " %s\n", pid, messages[spot]);
            links->has_blind_spot[spot] = false;
        }
    }
}

struct error *probe_links_poll(struct probe_links *links, struct text *warnings)
{
    VECTOR_FOR_EACH (process, &links->processes)
        TRY(uprobe_links_poll(links, process, warnings));
    warn_of_blind_spots(links, warnings);
    return NULL;
}

/* Before Linux 6.7 a link does not report the returns that its kretprobe dropped, so BPF looks them up. */
static uint64_t unreported_kretprobe_misses(const struct probe_links *links)
{
    if (!links->kretprobes.count || hook_misses(links->kretprobes.items[0]).knows_link)
        return 0;

    AUTO_CLOSE int program = hook_load_copy(links->skeleton, dropped_returns, NULL);
    uint64_t dropped = 0;

    VECTOR_FOR_EACH (link, &links->kretprobes)
        dropped += hook_dropped_returns(program, *link);
    return dropped;
}

uint64_t probe_links_skipped(const struct probe_links *links)
{
    AUTO_VECTOR VECTOR(uint32_t) counted = { 0 };
    uint64_t skipped = unreported_kretprobe_misses(links);

    VECTOR_FOR_EACH (link, &links->fds) {
        const struct hook_misses misses = hook_misses(*link);
        bool is_new = misses.of_program != 0;

        VECTOR_FOR_EACH (id, &counted)
            is_new &= *id != misses.program_id;
        if (is_new && VECTOR_PUSH(&counted, misses.program_id))
            skipped += misses.of_program;
        skipped += misses.of_link;
    }
    return skipped;
}

/* Moves what it can to `all`, to be closed together. */
static void move_all(struct descriptors *some, struct descriptors *all)
{
    while (some->count && VECTOR_PUSH(all, some->items[some->count - 1]))
        some->count--;
    descriptors_deinit(some);
}

void probe_links_detach(struct probe_links *links)
{
    VECTOR_FOR_EACH (process, &links->processes) {
        move_all(&process->links, &links->fds);
        move_all(&process->breakpoints, &links->fds);
        exit_watch_deinit(&process->watch);
    }
    move_all(&links->trials, &links->fds);
    descriptors_deinit(&links->fds);
    links->processes.count = links->kretprobes.count = 0;
}

void probe_links_deinit(struct probe_links *links)
{
    probe_links_detach(links);
    descriptors_deinit(&links->program_copies);
    free(links->processes.items);
    free(links->kretprobes.items);
    map_deinit(&links->refused);
    *links = (struct probe_links){0};
}
