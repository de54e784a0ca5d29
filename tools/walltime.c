/* walltime: sums each thread's wall-clock time, running or waiting, by stack. */
#include "cli/options.h"
#include "session/waiting.h"

#include "walltime.skel.h"

#define DEFAULT_FREQUENCY 499 /* so that a request of 50 ms has a story */
#define SNAPSHOT_PATIENCE (2 * SECOND)

struct walltime_options {
    struct options shared;
    bool busy;
    bool once;
};

enum {
    OPTION_BUSY = 0x100,
    OPTION_ONCE,
};

static const struct argp_option table[] = {
    {"frequency", 'F', "HZ", 0, "Samples a second of running threads (default 499)", SECTION_EVENTS},
    {"busy", OPTION_BUSY, NULL, 0, "Leave out the threads' waits for work", 0},
    {"once", OPTION_ONCE, NULL, 0, "Print each thread's stack as it is now, and end", 0},
    {0},
};

static struct error *settle(struct walltime_options *own)
{
    static const char *const keys[] = {"thread_name", "tid", "pid", WAIT_KEY};
    static const char *const dump_keys[] = {"thread_name", "tid", "pid", WAIT_KEY, RUNTIME_THREAD_KEY};
    struct options *options = &own->shared;

    options->default_keys = (struct key_list){.items = (const char **)keys, .count = ARRAY_SIZE(keys)};
    options->implied_needs.application = own->busy || own->once;
    options->implied_needs.thread_names = options->timeline; /* for the lanes */
    if (own->busy && options->naming.raw)
        return error_usage("--busy goes by the names of frames, which --raw leaves out; drop one");
    if (!own->once)
        return NULL;
    if (options->duration || (options->interval && !options->push.url) || options->timeline ||
        options->target.command)
        return error_usage(
            "--once looks at one moment; give it no duration, --interval, --timeline, --last or command");
    if (options->format == &text_format && !options->has_label_keys) {
        options->format = &dump_format;
        options->default_keys =
            (struct key_list){.items = (const char **)dump_keys, .count = ARRAY_SIZE(dump_keys)};
        options->implied_needs.thread_names = true;
    }
    return NULL;
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct walltime_options *own = state->input;

    switch (key) {
    case 'F':
        return arguments_check(
            state, parse_number("frequency for -F", argument, 1, INT32_MAX, &own->shared.sampling.frequency));
    case OPTION_BUSY:
        own->busy = true;
        return 0;
    case OPTION_ONCE:
        own->once = true;
        return 0;
    case ARGP_KEY_END:
        return arguments_check(state, settle(own));
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct command_line command_line = {
    .tool = "walltime",
    .operands = "[DURATION] [-- COMMAND [ARG...]]",
    .help = "Sum the microseconds of each thread's wall-clock time, running or waiting, by stack. The label "
            "wait says what a wait was for.\v"
            "Examples:\n"
            "  {prefix}walltime -p 185 --busy -o wall.html 5   where a server's time goes\n"
            "  {prefix}walltime -p 185 --once                  what each thread is doing now\n"
            "  {prefix}walltime -f --labels wait -- xz -k big.tar   a command, by kind of wait",
    .groups = (const struct argp *const[]){&target_options, &wait_options,
                                           &(struct argp){.options = table, .parser = parse},
                                           &duration_operand, &short_symbols_option, STACK_COUNTING_OPTIONS,
                                           &push_options, &sampling_service_options, &verbose_option, NULL},
};

DEFINE_AUTO_SKELETON(walltime_bpf)

struct run {
    struct session *session;
    struct walltime_bpf *bpf;
    struct sampler *sampler;
};

static struct error *follow_new_cpus(void *context, struct text *warnings)
{
    return sampler_follow_new_cpus(((const struct run *)context)->sampler, warnings);
}

static struct error *sweep_credits(void *context, bool is_last __attribute__((unused)))
{
    const struct run *run = context;

    return sweep_tasks(run->bpf->links.sweep_credits, run->session->capture);
}

static struct error *trace(struct run *run)
{
    struct session *session = run->session;
    const struct sampling *sampling = &session->options->sampling;
    struct walltime_bpf *bpf = run->bpf;
    SCOPED(waiting) struct waiting waiting = WAITING(session, bpf);
    SCOPED(text) struct text header = {0};
    struct sample_type *type = &waiting.request.type;

    type->events = "events";
    type->measure = "wall";
    type->counters[TIME_UNSAMPLED] =
        (struct tool_counter){COUNTS_SHARE, NULL, "{} of the time ran [unsampled]"};
    waiting.request.channel.events_per_second = sampling_rate(sampling);
    waiting.source = (struct event_source){run, .poll = follow_new_cpus, .before_report = sweep_credits};
    bpf->rodata->tick_period = SECOND / sampling->frequency;
    TRY(waiting_load(&waiting, aggregate_sink_open));
    session->governor = governor_for(session->options->max_cpu, sampling, &bpf->bss->sampling_stride);
    TRY(loader_attach(bpf->progs.on_program_start, &bpf->links.on_program_start));
    TRY(loader_attach(bpf->progs.on_thread_ending, &bpf->links.on_thread_ending));
    TRY(loader_attach(bpf->progs.sweep_credits, &bpf->links.sweep_credits));
    TRY(sampler_init(run->sampler, sampling, bpf->progs.on_tick, session->target));
    capture_start(session->capture);
    TRY(sweep_credits(run, false));
    text_append(&header, "Tracing wall-clock time (us) of ");
    describe_waiters(session->options, &header);
    return waiting_run(&waiting, text_string(&header));
}

enum {
    THREADS_NOT_CAUGHT = WAITS_WITHOUT_STORAGE + 1,
};

static const struct sample_type threads = {
    .events = "threads",
    .has_state = true,
    .counters =
        {
            [WAITS_WITHOUT_STORAGE] = {COUNTS_LOSS, "no storage",
                                       "the kernel gave no storage for those threads"},
            [THREADS_NOT_CAUGHT] = {COUNTS_LOSS, "not caught",
                                    "no sample hit those running threads: raise -F"},
        },
};

static struct error *take_snapshot(void *context, bool is_last __attribute__((unused)))
{
    const struct run *run = context;
    struct session *session = run->session;
    const uint64_t deadline = clock_now() + SNAPSHOT_PATIENCE;

    for (run->bpf->bss->is_first_pass = true;; run->bpf->bss->is_first_pass = false) {
        run->bpf->bss->threads_left = 0;
        TRY(sweep_tasks(run->bpf->links.snapshot_waiting, session->capture));
        if (!run->bpf->bss->threads_left || (!run->bpf->bss->is_first_pass && clock_now() > deadline))
            break;
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    }
    pipeline_count(&session->pipeline, THREADS_NOT_CAUGHT, run->bpf->bss->threads_left);
    return NULL;
}

static struct error *look_once(struct run *run)
{
    struct session *session = run->session;
    struct walltime_bpf *bpf = run->bpf;
    struct capture_request request = wait_request(CAPTURE_REQUEST(bpf));

    request.type = threads;
    request.channel.buffer_size = channel_size_by_cpus(4);
    bpf->rodata->wait_settings = session->options->waits;
    wait_hooks_omit(bpf->obj);
    TRY(session_load(session, request, aggregate_sink_open));
    TRY(loader_attach(bpf->progs.snapshot_waiting, &bpf->links.snapshot_waiting));
    TRY(sampler_init(run->sampler, &session->options->sampling, bpf->progs.snapshot_running,
                     session->target));
    session->source = (struct event_source){run, .before_report = take_snapshot};
    session->is_over = true;
    return session_run(session, "", "");
}

static struct error *walltime(struct session *session)
{
    const struct walltime_options *options = (const void *)session->options;
    AUTO(walltime_bpf) struct walltime_bpf *bpf = walltime_bpf__open_opts(&session->loading.options);
    SCOPED(sampler) struct sampler sampler = {0};

    TRY_ALLOC(bpf);
    bpf_program__set_autoload(bpf->progs.snapshot_running, options->once);
    bpf_program__set_autoload(bpf->progs.snapshot_waiting, options->once);
    bpf_program__set_autoload(bpf->progs.on_tick, !options->once);
    bpf_program__set_autoload(bpf->progs.on_program_start, !options->once);
    bpf_program__set_autoload(bpf->progs.on_thread_ending, !options->once);
    bpf_program__set_autoload(bpf->progs.sweep_credits, !options->once);
    session->pipeline.wait_kinds.drops_idle = options->busy;
    return (options->once ? look_once : trace)(&(struct run){session, bpf, &sampler});
}

int main(int argc, char **argv)
{
    struct walltime_options options = {.shared = options_for(command_line.tool)};

    options.shared.sampling.frequency = DEFAULT_FREQUENCY;
    options.shared.waits.by_kind = options.shared.style.shows_wait = true;
    return tool_main(&command_line, argc, argv, &options.shared, walltime);
}
