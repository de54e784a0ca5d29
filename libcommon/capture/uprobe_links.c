/* Attaches uprobes, and keeps those that are scoped to one process working as its threads come and go. */
#include <inttypes.h>

#include "capture/hooks.h"
#include "capture/probe_links.h"
#include "probe/types/btf_types.h"

/* Attaches the site `first`, and with it all later ones that can share a link. */
static struct error *attach_batch(struct probe_links *links, size_t first, uint32_t pid, bool *done,
                                  struct descriptors *kept)
{
    const struct attachment *sites = links->plan->attachments.items;
    const int program = bpf_program__fd(links->uprobe);
    AUTO_VECTOR VECTOR(uint64_t) batch = { 0 };

    for (size_t i = first; i < links->plan->attachments.count; i++) {
        if (!done[i] && sites[i].user.module == sites[first].user.module &&
            sites[i].is_return == sites[first].is_return) {
            TRY_ALLOC(VECTOR_PUSH(&batch, i));
            done[i] = true;
        }
    }

    const int fd = hook_uprobe_multi(program, sites, batch.items, batch.count, pid);
    if (fd >= 0)
        return probe_links_keep(links, &sites[first], fd, kept);
    /* The kernel does not say which one it refused. */
    VECTOR_FOR_EACH (number, &batch)
        TRY(probe_links_keep(links, &sites[*number], hook_uprobe_multi(program, sites, number, 1, pid),
                             kept));
    return NULL;
}

/* Attaches either those that are deferred or the others. `pid` and `tid` are 0 for every process. */
static struct error *attach_uprobes(struct probe_links *links, uint32_t pid, uint32_t tid, bool deferred,
                                    struct descriptors *kept)
{
    const struct attachments *sites = &links->plan->attachments;
    AUTO_FREE bool *done = calloc(sites->count + 1, sizeof(*done));

    TRY_ALLOC(done);
    for (size_t i = 0; i < sites->count; i++)
        done[i] = sites->items[i].kind != ATTACH_UPROBE ||
                  deferred != (links->defers && sites->items[i].user.semaphore_is_shadowed);
    for (size_t i = 0; i < sites->count; i++) {
        if (done[i])
            continue;
        if (links->uses_uprobe_multi)
            TRY(attach_batch(links, i, pid, done, kept));
        else
            TRY(probe_links_keep(links, &sites->items[i],
                                 hook_through_perf(bpf_program__fd(links->uprobe), &sites->items[i], tid,
                                                   (uint64_t)pid << COOKIE_PID_SHIFT | i),
                                 kept));
    }
    return NULL;
}

/*
 * Before Linux 6.12, a uprobe_multi link ran only in threads that share the main thread's memory, and so
 * in none once that had exited. The kernel function below came with the change, so its presence detects it.
 */
static bool links_outlast_main_thread(const struct probe_links *links)
{
    return btf_types_find_function(links->plan->kernel_types, "uprobe_unregister_nosync",
                                   &(struct kernel_function){0});
}

/*
 * Attaches the uprobes of a process to its thread `tid`. Once its main thread has exited, a uprobe_multi link
 * still runs in the others, and only needs something else to put its breakpoints in place.
 */
static struct error *attach_to_thread(struct probe_links *links, struct process_uprobes *process,
                                      uint32_t tid)
{
    const bool needs_breakpoints = links->uses_uprobe_multi && tid != process->pid;
    SCOPED(descriptors) struct descriptors old_breakpoints = process->breakpoints;

    process->breakpoints = (struct descriptors){0};
    process->tid = tid;
    process->is_orphaned = needs_breakpoints && !links_outlast_main_thread(links);
    exit_watch_deinit(&process->watch);
    if (!needs_breakpoints || !process->links.count) {
        descriptors_deinit(&process->links); /* first, or a return would run both the old and the new */
        TRY(attach_uprobes(links, process->pid, tid, false, &process->links));
    }
    VECTOR_FOR_EACH (site, &links->plan->attachments)
        if (needs_breakpoints && site->kind == ATTACH_UPROBE && !map_get(&links->refused, (uintptr_t)site))
            TRY(probe_links_keep(links, site,
                                 hook_breakpoint(site->user.module->object->fd,
                                                 breakpoint_file_offset(&site->user),
                                                 site->user.semaphore_file_offset, tid),
                                 &process->breakpoints));
    if (!links->uses_uprobe_multi || !process->links.count ||
        hook_uprobe_multi_pid(process->links.items[0]) != tid)
        exit_watch_init(&process->watch, tid);
    return NULL;
}

struct error *uprobe_links_attach(struct probe_links *links, const struct pid_list *pids)
{
    bool has_uprobes = false;

    VECTOR_FOR_EACH (site, &links->plan->attachments)
        has_uprobes |= site->kind == ATTACH_UPROBE;
    for (size_t i = 0; has_uprobes && i < pids->count; i++) {
        const uint32_t tid = live_thread_of(links->proc, pids->items[i]);

        if (!tid)
            continue;
        TRY_ALLOC(VECTOR_PUSH(&links->processes, (struct process_uprobes){.pid = pids->items[i]}));
        TRY(attach_to_thread(links, &links->processes.items[links->processes.count - 1], tid));
    }
    return pids->count ? NULL : attach_uprobes(links, 0, 0, false, &links->fds);
}

struct error *probe_links_attach_deferred(struct probe_links *links)
{
    struct error *error = attach_uprobes(links, 0, 0, true, &links->fds);

    links->defers = false;
    return error;
}

static bool has_lost_its_thread(const struct probe_links *links, const struct process_uprobes *process)
{
    if (process->watch.page)
        return exit_watch_has_fired(&process->watch);
    return !thread_is_live(links->proc, process->tid) ||
           (links->uses_uprobe_multi && !process->breakpoints.count && process->links.count &&
            hook_uprobe_multi_pid(process->links.items[0]) != process->tid);
}

struct error *uprobe_links_poll(struct probe_links *links, struct process_uprobes *process,
                                struct text *warnings)
{
    if (process->is_orphaned)
        text_printf(warnings,
                    "the main thread of process %" PRIu32
                    " has exited, and this kernel then runs no probe that "
                    "is scoped to its pid; with --follow they are not scoped\n",
                    process->pid);
    process->is_orphaned = false;
    if (!process->tid || !has_lost_its_thread(links, process))
        return NULL;

    /* While a thread execs, there can seem to be none. */
    const uint32_t tid = live_thread_of(links->proc, process->pid);
    if (!tid && process_exists(process->pid))
        return NULL;
    process->tid = tid;
    if (!tid)
        return NULL;

    /* A uprobe_multi link keeps the breakpoints that it has, but exec leaves none. */
    const bool has_execed = process->tid == process->pid;
    if (has_execed || !links->uses_uprobe_multi)
        text_printf(warnings,
                    "the kernel took the probes out of process %" PRIu32 " when %s; they are put back, but "
                    "any calls in between were missed; with --follow they outlast that\n",
                    process->pid, has_execed ? "a thread called exec" : "a thread exited");
    return attach_to_thread(links, process, process->tid);
}
