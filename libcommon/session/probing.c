#include "session/probing.h"

#include "base/clock.h"
#include "capture/command.h"
#include "capture/probe_links.h"
#include "elf/load_list.h"
#include "probe/sites/emulation.h"
#include "probe/sites/kernel_sites.h"
#include "probe/sites/mapped_sites.h"
#include "probe/sites/warnings.h"
#include "process/launch.h"

/* A cost below either of the first two goes unmentioned. */
#define NOTABLE_COST (100 * MILLISECOND)
#define NOTABLE_PERCENT 1
#define WARNING_PERCENT 10

struct error *probing_init(struct probing *probing, struct session *session)
{
    *probing = (struct probing){
        .session = session,
        .context = {.proc = target_proc(session->target),
                    .command = session->options->target.command,
                    .is_fixed = target_is_fixed(session->target)},
    };
    TRY(target_list_named(session->target, &probing->context.pids));
    if (session->command)
        TRY_ALLOC(VECTOR_PUSH(&probing->command, command_pid(session->command)));
    return plan_init(&probing->plan, &probing->context, session->locator);
}

void probing_deinit(struct probing *probing)
{
    if (probing->is_holding_command && command_is_running(probing->session->command))
        command_ptrace_detach(command_pid(probing->session->command));
    probe_links_deinit(&probing->links);
    overhead_deinit(&probing->overhead);
    plan_deinit(&probing->plan);
    text_deinit(&probing->findings);
    free(probing->awaited.items);
    free(probing->command.items);
    free(probing->context.pids.items);
}

static void list_programs(const struct plan *plan)
{
    SCOPED(text) struct text lines = {0};

    plan_describe(plan, &lines);
    fputs(text_string(&lines), stderr);
}

static bool is_plain(const struct options *options)
{
    const struct label_needs labels = options_label_needs(options);

    return !options->stacks.kernel && !options->stacks.user && !labels.application && !labels.cgroup;
}

/* Returns the processes to which uprobes can be confined; none if there may be more targets later. */
static const struct pid_list *scoped_pids(const struct probing *probing)
{
    static const struct pid_list none;

    if (!target_is_fixed(probing->session->target))
        return &none;
    return probing->command.count ? &probing->command : &probing->context.pids;
}

static bool is_shadowed(const struct attachment *site)
{
    return site->user.semaphore_is_shadowed;
}

static void warn_of_shadowed_semaphores(struct probing *probing)
{
    VECTOR_FOR_EACH (site, &probing->plan.attachments) {
        bool may_load_later = !scoped_pids(probing)->count;

        for (size_t i = 0; is_shadowed(site) && !may_load_later && i < probing->context.pids.count; i++)
            may_load_later =
                !semaphore_is_reachable(probing->context.proc, probing->context.pids.items[i], &site->user);
        if (is_shadowed(site) && may_load_later)
            warn_once(
                &probing->plan.warnings,
                "the kernel cannot raise the semaphores of %s in a process that loads it %s, since they "
                "share a page with RELRO data; link it with -z separate-loadable-segments, or use -p once "
                "it is loaded",
                site->user.module->path,
                probing->context.command ? "after the command's start" : "from now on");
    }
}

static void check_files(struct probing *probing, struct text *warnings)
{
    const struct attachments *sites = &probing->plan.attachments;
    const struct command *command = probing->session->command;
    const size_t known = strlen(text_string(&probing->findings));

    VECTOR_FOR_EACH (pid, &probing->context.pids)
        mapped_sites_check(probing->context.proc, *pid, sites, &probing->findings);
    if (command && command_is_running(command))
        mapped_sites_check(probing->context.proc, command_pid(command), sites, &probing->findings);
    if (!scoped_pids(probing)->count)
        probed_paths_check(sites, &probing->findings);
    text_append(warnings, text_string(&probing->findings) + known);
}

/* A warning is not worth a download. */
static struct error *warn_of_optimizations(const struct probing *probing, bool after_run,
                                           struct text *warnings)
{
    const struct session *session = probing->session;
    AUTO(locator) struct locator *offline = NULL;

    if (probing->ignores_optimizations)
        return NULL;
    if (locator_may_download(session->locator))
        TRY(locator_new(&(struct locator_options){.supplied = session->options->files.supplied}, &offline));
    return optimizations_warn(offline ?: session->locator, &probing->plan.attachments, after_run, warnings);
}

struct error *probing_prepare(struct probing *probing, struct capture_request *request)
{
    TRY(emulation_move_probes(&probing->plan, probing->reads_by_bytecode));
    overhead_assign_traps(&probing->plan);
    TRY(trampolines_check(&probing->plan, probing->context.proc, scoped_pids(probing)));
    warn_of_shadowed_semaphores(probing);
    check_files(probing, &probing->plan.warnings);
    TRY(warn_of_optimizations(probing, false, &probing->plan.warnings));
    console_warn(&probing->session->console, text_string(&probing->plan.warnings));
    if (probing->session->options->shows_libbpf_log)
        list_programs(&probing->plan);
    request->type = (struct sample_type){
        .events = "events",
        .counters = {[HITS_SKIPPED] = {COUNTS_UNSEEN, "skipped",
                                       "the kernel skipped {} of the hits, in any process"},
                     [EVENTS_WITH_FAULTS] = {COUNTS_NOTE, NULL, "{} with a value that could not be had"}},
    };
    request->channel.spare_workspaces = 32;
    request->hides_tracer = true;
    return probe_links_configure(&probing->links, &probing->plan, *request->skeleton->obj,
                                 is_plain(probing->session->options));
}

static struct error *count_skipped(void *context, bool is_last)
{
    const struct probing *probing = context;

    if (is_last)
        pipeline_count(&probing->session->pipeline, HITS_SKIPPED, probe_links_skipped(&probing->links));
    return NULL;
}

static bool command_loads(const struct probing *probing, const struct object *file)
{
    SCOPED(launch) struct launch launch = {0};
    SCOPED(load_list) struct load_list list = {0};

    error_free(launch_of_command(&launch, probing->context.command)
                   ?: load_list_init(&list,
                                     (struct load_environment){-1, launch.preload, launch.library_path},
                                     launch.program));
    VECTOR_FOR_EACH (loaded, &list.files)
        if (loaded->object->status.st_dev == file->status.st_dev &&
            loaded->object->status.st_ino == file->status.st_ino)
            return true;
    return false;
}

/* A shadowed semaphore can be raised once the loader has made RELRO read-only. */
static struct error *list_awaited_sites(struct probing *probing)
{
    VECTOR_FOR_EACH (site, &probing->plan.attachments) {
        const bool has_file = probing->awaited.count &&
                              probing->awaited.items[probing->awaited.count - 1].module == site->user.module;

        if (probing->context.command && is_shadowed(site) && !has_file &&
            command_loads(probing, site->user.module->object))
            TRY_ALLOC(VECTOR_PUSH(&probing->awaited, site->user));
    }
    return NULL;
}

static bool semaphores_are_reachable(const void *context)
{
    const struct probing *probing = context;

    VECTOR_FOR_EACH (site, &probing->awaited)
        if (!semaphore_is_reachable(probing->context.proc, command_pid(probing->session->command), site))
            return false;
    return true;
}

static void warn_of_command(const struct probing *probing, struct text *warnings)
{
    warn_once(warnings,
              "the semaphores of %s cannot be raised in the command either, which could not be held until "
              "its loader had finished",
              probing->awaited.items[0].module->path);
}

static struct error *attach_after_loader(struct probing *probing, struct text *warnings)
{
    const uint32_t pid = command_pid(probing->session->command);

    if (!command_ptrace_until(pid, semaphores_are_reachable, probing))
        warn_of_command(probing, warnings);

    struct error *error = probe_links_attach_deferred(&probing->links);
    command_ptrace_detach(pid);
    probing->is_holding_command = false;
    return error;
}

/* The kernel would go on putting breakpoints, and the old instructions, at the old offsets. */
static void stop_if_overwritten(struct probing *probing, struct text *warnings)
{
    const struct module *file = probing->is_stale ? NULL : find_overwritten_file(&probing->plan.attachments);

    if (!file)
        return;
    warn_once(warnings,
              "%s has been overwritten, and its probes could corrupt the new code, so the run ends here",
              file->path);
    probing->is_stale = probing->session->is_over = true;
}

/* An estimate may come out above the time that there was. */
static double percent_of(uint64_t cost, uint64_t time)
{
    return MIN(100 * (double)cost / (double)MAX(time, 1), 99);
}

/* A second's allowance may be used up before the second is over, but a short burst does not use it up. */
static void judge_cost(struct probing *probing, uint64_t now, struct text *warnings)
{
    struct session *session = probing->session;
    const double limit = session->options->max_overhead;
    const uint64_t cost = probing->overhead.busiest - probing->cost_before_second;
    const uint64_t elapsed = now - MAX(probing->second_began, session->began);
    const double used = 100 * (double)cost / (double)MAX(elapsed, SECOND);

    if (limit > 0 && used > limit && !session->is_over) {
        text_printf(warnings,
                    "the probes take about %.2g%% of the target's time, which is over --max-overhead, so the "
                    "run ends here\n",
                    percent_of(cost, elapsed));
        probing->has_warned_of_cost = session->is_over = true;
    } else if (used > WARNING_PERCENT && !probing->has_warned_of_cost) {
        text_printf(warnings, "the probes take about %.0f%% of the target's time; probe something rarer%s\n",
                    percent_of(cost, elapsed), limit > 0 ? "" : ", or set a limit with --max-overhead");
        probing->has_warned_of_cost = true;
    }
    if (elapsed >= SECOND) {
        probing->second_began = now;
        probing->cost_before_second = probing->overhead.busiest;
    }
}

static struct error *estimate_cost(struct probing *probing, struct text *warnings)
{
    struct session *session = probing->session;
    const struct overhead *overhead = &probing->overhead;
    const uint64_t now = clock_now();

    TRY(overhead_update(&probing->overhead, &probing->links));
    judge_cost(probing, now, warnings);

    const double percent = percent_of(overhead->busiest, now - session->began);
    text_clear(&session->remark);
    if (probing->has_warned_of_cost || (overhead->total >= NOTABLE_COST && percent >= NOTABLE_PERCENT))
        text_printf(&session->remark, "; probes took about %.2g%% of the target's time (%.2f s)", percent,
                    (double)overhead->total / SECOND);
    return NULL;
}

static struct error *poll_hooks(void *context, struct text *warnings)
{
    struct probing *probing = context;

    if (probing->is_holding_command)
        TRY(attach_after_loader(probing, warnings));
    stop_if_overwritten(probing, warnings);
    TRY(estimate_cost(probing, warnings));
    /* Reading a process's maps holds up its own mmap calls, so that is done ever more seldom. */
    if (++probing->polls > 1 && __builtin_popcountll(probing->polls) == 1)
        check_files(probing, warnings);
    return probe_links_poll(&probing->links, warnings);
}

static struct error *finish_hooks(void *context, struct text *warnings)
{
    struct probing *probing = context;

    stop_if_overwritten(probing, warnings);
    check_files(probing, warnings);
    TRY(probe_links_poll(&probing->links, warnings));
    TRY(estimate_cost(probing, warnings));
    probe_links_detach(&probing->links);
    kernel_sites_warn_of_clones(&probing->plan.attachments, warnings);
    return probing->is_stale ? NULL : warn_of_optimizations(probing, true, warnings);
}

struct error *probing_attach(struct probing *probing, const struct capture_request *request)
{
    struct session *session = probing->session;

    TRY(list_awaited_sites(probing));
    probing->links.defers = probing->awaited.count;
    TRY(probe_links_attach(&probing->links, request->skeleton, probing->context.proc, scoped_pids(probing)));
    probing->is_holding_command =
        probing->links.defers && command_ptrace_seize(command_pid(session->command));
    if (probing->links.defers && !probing->is_holding_command) {
        warn_of_command(probing, &session->warnings);
        TRY(probe_links_attach_deferred(&probing->links));
    }
    session->source = (struct event_source){probing, poll_hooks, count_skipped, finish_hooks};
    if (probing->links.refused.count)
        console_say(&probing->session->console, "the kernel refused %zu of the places that match",
                    probing->links.refused.count);
    return NULL;
}
