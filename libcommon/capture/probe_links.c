#include "capture/probe_links.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>

#include "capture/hooks.h"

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

static void leave_for_twins(struct bpf_object *bpf, const char *name)
{
    struct bpf_program *program = bpf_object__find_program_by_name(bpf, name);

    if (program)
        bpf_program__set_autoload(program, false);
}

/* A tool that runs no bytecode lacks some of the tables. */
static void size_table(struct bpf_object *bpf, const char *name, size_t entries)
{
    struct bpf_map *map = bpf_object__find_map_by_name(bpf, name);

    if (map)
        bpf_map__set_max_entries(map, (uint32_t)MAX(entries, 1));
}

struct error *probe_links_configure(struct probe_links *links, const struct plan *plan,
                                    struct bpf_object *bpf, bool is_plain)
{
    struct bpf_program *plain = bpf_object__find_program_by_name(bpf, "on_plain_uprobe");
    bool needed[ARRAY_SIZE(programs)] = {0};

    VECTOR_FOR_EACH (site, &plan->attachments)
        needed[site->kind] = true;
    for (size_t kind = 0; kind < ARRAY_SIZE(programs); kind++)
        if (programs[kind])
            bpf_program__set_autoload(bpf_object__find_program_by_name(bpf, programs[kind]), needed[kind]);
    leave_for_twins(bpf, "on_fentry");
    leave_for_twins(bpf, "on_fexit");
    leave_for_twins(bpf, dropped_returns);

    links->uprobe = bpf_object__find_program_by_name(bpf, programs[ATTACH_UPROBE]);
    if (plain) {
        bpf_program__set_autoload(is_plain ? links->uprobe : plain, false);
        links->uprobe = is_plain ? plain : links->uprobe;
        bpf_program__set_autoload(links->uprobe, needed[ATTACH_UPROBE]);
    }
    links->by_many_uprobes = needed[ATTACH_UPROBE] && hook_has_many_uprobes();
    if (links->by_many_uprobes)
        bpf_program__set_expected_attach_type(links->uprobe, ATTACH_TYPE_UPROBE_MULTI);
    size_table(bpf, "sites", plan->sites.count);
    size_table(bpf, "bytecode", plan->code.count);
    size_table(bpf, "entries", plan->has_entries ? MAX_PENDING_CALLS : 1);
    return NULL;
}

static struct error *fill_table(const struct bpf_object *bpf, const char *name, const void *items,
                                size_t count, size_t size)
{
    const int map = bpf_object__find_map_fd_by_name(bpf, name);

    for (uint32_t i = 0; i < count; i++)
        if (bpf_map_update_elem(map, &i, (const char *)items + i * size, BPF_ANY))
            return error_errno(errno, "cannot fill the BPF table %s", name);
    return NULL;
}

static const char *cure_for(const struct attachment *site, int code)
{
    if (code == EMFILE)
        return "raise `ulimit -n`";
    if (site->kind == ATTACH_FENTRY)
        return "this kernel has no kprobes, and will not give fentry for it; use a tracepoint, or sys_NAME "
               "for a system call";
    if (code == EPERM || code == EACCES)
        return "this kernel may want CAP_SYS_ADMIN for it: run it as root, with sudo";
    if (site->kind == ATTACH_UPROBE)
        return code == KERNEL_ENOTSUPP ? "the kernel cannot step that instruction; try the next, with +OFFSET"
                                       : "the kernel may lack uprobes, or the file system support for them";
    if (code == EILSEQ)
        return "that is not the start of an instruction; see `gdb -ex 'disassemble NAME' vmlinux`";
    if (code == EADDRNOTAVAIL)
        return "several functions have that name; probe a caller";
    return "it may be inlined, or barred from probes; trace --list shows what can be probed";
}

static struct error *keep(struct probe_links *links, const struct attachment *site, int fd)
{
    const int code = errno;

    if (fd >= 0) {
        if (!VECTOR_PUSH(&links->fds, fd)) {
            close(fd);
            return error_no_memory();
        }
        if (site->kind == ATTACH_KPROBE && site->is_return)
            TRY_ALLOC(VECTOR_PUSH(&links->kretprobes, fd));
        return NULL;
    }
    if (code == ESRCH && site->kind == ATTACH_UPROBE) /* that process has just exited */
        return NULL;
    if (site->is_optional && code != EMFILE && code != EPERM && code != EACCES) {
        TRY_ALLOC(map_put(&links->refused, (uintptr_t)site, (void *)site));
        return NULL;
    }

    struct error *error = code == KERNEL_ENOTSUPP ? error_new("cannot probe %s", site->name)
                                                  : error_errno(code, "cannot probe %s", site->name);
    return probe_blame(site->probe, site->probe->spec.name_span,
                       error_advise(error, "%s", cure_for(site, code)));
}

static int program_for(const struct bpf_object *bpf, enum attachment_kind kind)
{
    return bpf_program__fd(bpf_object__find_program_by_name(bpf, programs[kind]));
}

/* A tracepoint takes a program only once, so the nth site on each gets the nth copy of ours. */
static int program_for_tracepoint(struct probe_links *links, const struct plan *plan,
                                  const struct bpf_object_skeleton *skeleton, const struct attachment *site)
{
    size_t earlier = 0;

    for (const struct attachment *other = plan->attachments.items; other < site; other++)
        earlier += other->kind == ATTACH_TRACEPOINT && other->tracepoint_id == site->tracepoint_id;
    if (!earlier)
        return program_for(*skeleton->obj, ATTACH_TRACEPOINT);
    while (links->twins.count < earlier) {
        AUTO_CLOSE int twin = hook_load_twin(skeleton, programs[ATTACH_TRACEPOINT], NULL);

        if (twin < 0 || !VECTOR_PUSH(&links->twins, twin))
            return -1;
        take_fd(&twin);
    }
    return links->twins.items[earlier - 1];
}

static int hook_kernel_site(struct probe_links *links, const struct plan *plan,
                            const struct bpf_object_skeleton *skeleton, size_t number)
{
    const struct attachment *site = &plan->attachments.items[number];

    if (site->kind == ATTACH_FENTRY)
        return hook_through_trampoline(skeleton, site, number);

    const int program = site->kind == ATTACH_TRACEPOINT ? program_for_tracepoint(links, plan, skeleton, site)
                                                        : program_for(*skeleton->obj, site->kind);
    return program < 0 ? -1 : hook_through_perf(program, site, 0, number);
}

/* Attaches the site `first`, and with it all later ones that can share a link. */
static struct error *attach_batch(struct probe_links *links, const struct plan *plan, int program,
                                  size_t first, uint32_t pid, bool *done)
{
    const struct attachment *sites = plan->attachments.items;
    AUTO_VECTOR VECTOR(uint64_t) batch = { 0 };

    for (size_t i = first; i < plan->attachments.count; i++) {
        if (sites[i].user.module == sites[first].user.module &&
            sites[i].is_return == sites[first].is_return) {
            TRY_ALLOC(VECTOR_PUSH(&batch, i));
            done[i] = true;
        }
    }

    const int fd = hook_many_uprobes(program, sites, batch.items, batch.count, pid);
    if (fd >= 0)
        return keep(links, &sites[first], fd);
    /* The kernel does not say which one it refused. */
    VECTOR_FOR_EACH (number, &batch)
        TRY(keep(links, &sites[*number], hook_many_uprobes(program, sites, number, 1, pid)));
    return NULL;
}

static struct error *attach_uprobes(struct probe_links *links, const struct plan *plan, uint32_t pid)
{
    AUTO_FREE bool *done = calloc(plan->attachments.count + 1, sizeof(*done));

    TRY_ALLOC(done);
    for (size_t i = 0; i < plan->attachments.count; i++) {
        const struct attachment *site = &plan->attachments.items[i];

        if (site->kind != ATTACH_UPROBE || done[i])
            continue;
        if (links->by_many_uprobes)
            TRY(attach_batch(links, plan, bpf_program__fd(links->uprobe), i, pid, done));
        else
            TRY(keep(links, site,
                     hook_through_perf(bpf_program__fd(links->uprobe), site, pid,
                                       (uint64_t)pid << COOKIE_PID_SHIFT | i)));
    }
    return NULL;
}

struct error *probe_links_attach(struct probe_links *links, const struct plan *plan,
                                 const struct bpf_object_skeleton *skeleton, const struct pid_list *pids)
{
    const struct bpf_object *bpf = *skeleton->obj;

    links->skeleton = skeleton;
    TRY(fill_table(bpf, "sites", plan->sites.items, plan->sites.count, sizeof(*plan->sites.items)));
    TRY(fill_table(bpf, "bytecode", plan->code.items, plan->code.count, sizeof(*plan->code.items)));
    for (size_t i = 0; i < plan->attachments.count; i++) {
        const struct attachment *site = &plan->attachments.items[i];

        if (site->kind != ATTACH_UPROBE)
            TRY(keep(links, site, hook_kernel_site(links, plan, skeleton, i)));
    }
    if (!pids->count)
        TRY(attach_uprobes(links, plan, 0));
    VECTOR_FOR_EACH (pid, pids)
        TRY(attach_uprobes(links, plan, *pid));
    if (!links->fds.count && links->refused.count)
        return error_new("the kernel refused each of the %zu places that match; try a tracepoint",
                         links->refused.count);
    return NULL;
}

static uint64_t untold_returns(const struct probe_links *links)
{
    if (!links->kretprobes.count || hook_misses(links->kretprobes.items[0]).knows_link)
        return 0;

    AUTO_CLOSE int program = hook_load_twin(links->skeleton, dropped_returns, NULL);
    uint64_t dropped = 0;

    VECTOR_FOR_EACH (link, &links->kretprobes)
        dropped += hook_dropped_returns(program, *link);
    return dropped;
}

uint64_t probe_links_skipped(const struct probe_links *links)
{
    AUTO_VECTOR VECTOR(uint32_t) counted = { 0 };
    uint64_t skipped = untold_returns(links);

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

struct closing {
    const struct probe_links *links;
    size_t next;
};

static void *close_some(void *context)
{
    struct closing *closing = context;

    for (size_t i; (i = __atomic_fetch_add(&closing->next, 1, __ATOMIC_RELAXED)) < closing->links->fds.count;)
        close(closing->links->fds.items[i]);
    return NULL;
}

/* Closing a link waits until no CPU can be running its program, so the waits are made to overlap. */
void probe_links_deinit(struct probe_links *links)
{
    struct closing closing = {.links = links};
    pthread_t closers[MAX_CLOSERS];
    size_t started = 0;

    while (started + 1 < links->fds.count && started < MAX_CLOSERS &&
           !pthread_create(&closers[started], NULL, close_some, &closing))
        started++;
    close_some(&closing);
    while (started > 0)
        pthread_join(closers[--started], NULL);
    VECTOR_FOR_EACH (twin, &links->twins)
        close(*twin);
    free(links->twins.items);
    free(links->kretprobes.items);
    free(links->fds.items);
    map_deinit(&links->refused);
    *links = (struct probe_links){0};
}
