#include "cli/probing.h"

#include "cli/label_use.h"

struct error *probing_init(struct probing *probing, struct session *session)
{
    *probing = (struct probing){
        .session = session,
        .context = {.proc = target_proc(session->target), .command = session->options->target.command},
    };
    TRY(target_list_named(session->target, &probing->context.pids));
    return plan_init(&probing->plan, &probing->context, session->locator);
}

void probing_deinit(struct probing *probing)
{
    probe_links_deinit(&probing->links);
    plan_deinit(&probing->plan);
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
    const struct label_needs labels = label_needs_of(options);

    return !options->stacks.kernel && !options->stacks.user && !labels.application && !labels.cgroup;
}

struct error *probing_prepare(struct probing *probing, struct capture_request *request)
{
    console_warn(&probing->session->console, text_string(&probing->plan.warnings));
    if (probing->session->options->shows_libbpf_log)
        list_programs(&probing->plan);
    request->channel.spare_slots = 32;
    request->hides_tracer = true;
    return probe_links_configure(&probing->links, &probing->plan, *request->skeleton->obj,
                                 is_plain(probing->session->options));
}

static uint64_t count_skipped(const void *links)
{
    return probe_links_skipped(links);
}

struct error *probing_attach(struct probing *probing, const struct capture_request *request)
{
    const struct pid_list *pids =
        target_is_fixed(probing->session->target) ? &probing->context.pids : &(struct pid_list){0};

    TRY(probe_links_attach(&probing->links, &probing->plan, request->skeleton, pids));
    probing->session->count_skipped = count_skipped;
    probing->session->hooks = &probing->links;
    if (probing->links.refused.count)
        console_say(&probing->session->console, "the kernel refused %zu of the places that match",
                    probing->links.refused.count);
    return NULL;
}
