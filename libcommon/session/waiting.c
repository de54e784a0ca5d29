#include "session/waiting.h"

#include "session/header.h"

static const struct sample_type waits = {
    .events = "waits",
    .measure = "off_cpu",
    .unit = NANOSECONDS,
    .has_state = true,
    .counters =
        {
            [WAITS_WITHOUT_STORAGE] = {COUNTS_UNSEEN, "untimed",
                                       "{} more not timed (the kernel gave no storage for their threads)"},
            [WAITS_WITHOUT_SWITCH] =
                {COUNTS_UNSEEN, "untimed",
                 "{} more not timed (the kernel skipped our hook, or had task storage locked)"},
            [TIME_WITHOUT_RESUME] = {COUNTS_LOSS, "resume missed",
                                     "the kernel skipped the hook that takes stacks"},
            [TIME_SAMPLED] = {COUNTS_SHARE, NULL,
                              "stacks were sampled for {} of the time, in threads that switch very often: "
                              "--exact takes every one"},
        },
};

void describe_waiters(const struct options *options, struct text *header)
{
    const struct target_spec *target = &options->target;
    const struct pid_list *ids = target->pids.count ? &target->pids : &target->tids;

    VECTOR_FOR_EACH (id, ids)
        text_printf(header, "%s%u", id != ids->items ? "," : target->pids.count ? "PIDs " : "TIDs ", *id);
    if (!ids->count)
        describe_target(target, header);
    else if (target->tree)
        text_append(header, " and descendants");
    describe_run(options, "", header);
}

struct capture_request wait_request(struct capture_request request)
{
    request.type = waits;
    request.hides_tracer = true;
    request.channel.spare_workspaces = 2;
    request.settings->count.by_thread = true; /* the extremes of a count slot have one writer */
    return request;
}

struct error *waiting_load(struct waiting *waiting, sink_opener *open_sink)
{
    struct session *session = waiting->session;
    struct capture_request *request = &waiting->request;

    *waiting->settings = session->options->waits;
    waiting->settings->by_kind = options_tell_wait_kinds(session->options);
    TRY(wait_hooks_configure(&waiting->hooks, *request->skeleton->obj, waiting->settings));

    /* Without sampling, a busy thread sends every stack until the first has been unwound. */
    const bool takes_all = waiting->settings->exact || waiting->settings->at_switch_out;
    request->channel.buffer_size =
        MAX(request->channel.buffer_size, channel_size_by_cpus(takes_all ? 16 : 4));
    TRY(session_load(session, *request, open_sink));
    TRY(wait_hooks_attach(&waiting->hooks, *request->skeleton->obj));
    if (session->options->verbose)
        console_say(&session->console, "stacks are taken %s", wait_hooks_describe(&waiting->hooks));
    return NULL;
}

static struct error *poll_source(void *context, struct text *warnings)
{
    const struct event_source *own = &((const struct waiting *)context)->source;

    return own->poll ? own->poll(own->context, warnings) : NULL;
}

static struct error *sweep_before_report(void *context, bool is_last)
{
    const struct waiting *waiting = context;
    const struct event_source *own = &waiting->source;

    if (is_last)
        waiting->window->end = waiting->session->covers.until;
    TRY(sweep_tasks(waiting->hooks.sweep, waiting->session->capture));
    return own->before_report ? own->before_report(own->context, is_last) : NULL;
}

static struct error *finish_source(void *context, struct text *warnings)
{
    const struct event_source *own = &((const struct waiting *)context)->source;

    return own->finish ? own->finish(own->context, warnings) : NULL;
}

struct error *waiting_run(struct waiting *waiting, const char *header)
{
    struct session *session = waiting->session;

    /* Each wait is known before the window opens, so none that ends just inside it is missed. */
    capture_start(session->capture);
    TRY(sweep_tasks(waiting->hooks.sweep, session->capture));
    waiting->window->start = session->covers.from = clock_now();
    session->source = (struct event_source){waiting, poll_source, sweep_before_report, finish_source};
    return session_run(session, header, "");
}

void waiting_deinit(struct waiting *waiting)
{
    wait_hooks_deinit(&waiting->hooks);
}
