/* offcputime: sums the time that threads spend off their CPUs, by stack. */
#include "capture/wait_hooks.h"
#include "cli/options.h"
#include "session/header.h"

#include "offcputime.skel.h"

struct offcputime_options {
    struct options shared;
    struct wait_settings waits;
    bool summary;
};

enum {
    OPTION_STATE = 0x100,
    OPTION_EXACT,
    OPTION_SUMMARY,
};

static const struct argp_option table[] = {
    {"tid", 't', "TID,...", 0, "These threads", SECTION_TARGETS},
    {NULL, 'L', NULL, OPTION_ALIAS, NULL, 0},
    {"user-threads-only", 'u', NULL, 0, "No kernel threads", 0},
    {"kernel-threads-only", 'k', NULL, 0, "No user threads", 0},
    {NULL, 0, NULL, 0, "Waits:", SECTION_EVENTS},
    {"min-block-time", 'm', "US", 0, "None shorter than this", 0},
    {"max-block-time", 'M', "US", 0, "None longer than this", 0},
    {"state", OPTION_STATE, "STATE", 0, "Only sleeping, uninterruptible or preempted; or bcc's mask", 0},
    {"exact", OPTION_EXACT, NULL, 0, "Take every stack, however often a thread switches", 0},
    {"offset", 's', NULL, 0, "Text: show each frame's offset", SECTION_OUTPUT},
    {"summary", OPTION_SUMMARY, NULL, 0, "A table of threads in place of the stacks", 0},
    {0},
};

static struct error *parse_microseconds(const char *what, const char *text, __u64 *nanoseconds)
{
    uint64_t number;

    TRY(parse_number(what, text, 1, UINT64_MAX, &number));
    *nanoseconds = MIN(number, UINT64_MAX / MICROSECOND) * MICROSECOND;
    return NULL;
}

static struct error *parse_state(const char *text, struct wait_filter *filter)
{
    /* Interruptible, uninterruptible, stopped, traced, killable and idle. */
    const uint64_t known_bits = 0x1 | 0x2 | 0x4 | 0x8 | 0x100 | 0x400;
    char *end;
    const uint64_t mask = strtoull(text, &end, 0);

    for (enum wait_state state = WAIT_SLEEPING; state < WAIT_STATE_COUNT; state++) {
        if (!strcmp(text, wait_state_names[state])) {
            filter->wait_states = 1U << state;
            return NULL;
        }
    }
    if (end == text || *end || mask & ~known_bits)
        return error_usage("unknown state '%s'; use sleeping, uninterruptible or preempted, or 0 (runnable), "
                           "1 (interruptible), 2 (uninterruptible) or 3 (both)",
                           text);
    filter->task_states = (uint32_t)mask;
    return NULL;
}

static struct error *choose_threads(struct target_spec *target, enum thread_kind kind)
{
    if (target->only_threads && target->only_threads != kind)
        return error_usage("-u and -k exclude each other; give neither for all threads");
    target->only_threads = kind;
    return NULL;
}

static struct error *settle(struct offcputime_options *own)
{
    static const char *const keys[] = {"thread_name", "tid", "pid"};
    struct options *options = &own->shared;

    options->default_keys = (struct key_list){.items = (const char **)keys, .count = ARRAY_SIZE(keys)};
    if (own->waits.filter.shortest > own->waits.filter.longest)
        return error_usage("-m is above -M, so no wait could pass; swap them, or drop one");
    if (options->target.only_threads == KERNEL_THREADS && !options->stacks.kernel)
        return error_usage("kernel threads (-k) have no user stacks (-U); drop one");
    if (options->style.frames.offset && options->format == &folded_format)
        return error_usage(
            "folded stacks (-f) have no offsets (-s); drop one, or use --symbols for symbol files");
    if (own->summary && (options->format != &text_format || options->has_label_keys))
        return error_usage(
            "--summary is a table by thread, and goes with no other format and no --labels; drop one");
    if (own->summary)
        options->format = &thread_format;
    return NULL;
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct offcputime_options *own = state->input;
    struct options *options = &own->shared;

    switch (key) {
    case 't':
        options->tid_flag = "-t";
        /* fall through */
    case 'L':
        return arguments_check(
            state, parse_ids(key == 't' ? "tid for -t" : "tid for -L", argument, &options->target.tids));
    case 'u':
    case 'k':
        return arguments_check(state,
                               choose_threads(&options->target, key == 'u' ? USER_THREADS : KERNEL_THREADS));
    case 'm':
        return arguments_check(state,
                               parse_microseconds("time for -m", argument, &own->waits.filter.shortest));
    case 'M':
        return arguments_check(state,
                               parse_microseconds("time for -M", argument, &own->waits.filter.longest));
    case OPTION_STATE:
        return arguments_check(state, parse_state(argument, &own->waits.filter));
    case OPTION_EXACT:
        own->waits.exact = true;
        return 0;
    case 's':
        options->style.frames.offset = true;
        return arguments_check(state, refuse_file_after_offset(state));
    case OPTION_SUMMARY:
        own->summary = true;
        return 0;
    case ARGP_KEY_ARG:
        return options->duration ? ARGP_ERR_UNKNOWN
                                 : arguments_check(state, parse_duration(argument, &options->duration));
    case ARGP_KEY_END:
        return arguments_check(state, settle(own));
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct command_line command_line = {
    .tool = "offcputime",
    .operands = "[DURATION] [-- COMMAND [ARG...]]",
    .help = "Sum the microseconds that threads spend blocked or waiting for a CPU, by stack. A thread that "
            "is stuck for the whole run is there too.\v"
            "Examples:\n"
            "  {prefix}offcputime -p 185 5                  where one process waits, over 5 seconds\n"
            "  {prefix}offcputime -p 185 --summary 5        which of its threads wait most\n"
            "  {prefix}offcputime --state uninterruptible 10   who waits for disks and kernel locks\n"
            "  {prefix}offcputime -f -p 185 5 | flamegraph.pl --color=io --countname=us > off.svg",
    .groups = (const struct argp *const[]){&target_options, &(struct argp){.options = table, .parser = parse},
                                           STACK_COUNTING_OPTIONS, &verbose_option, NULL},
};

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

static void describe(const struct options *options, struct text *header)
{
    const struct target_spec *target = &options->target;
    const struct pid_list *ids = target->pids.count ? &target->pids : &target->tids;

    text_append(header, "Tracing off-CPU time (us) of ");
    VECTOR_FOR_EACH (id, ids)
        text_printf(header, "%s%u", id != ids->items ? "," : target->pids.count ? "PIDs " : "TIDs ", *id);
    if (!ids->count)
        describe_target(target, header);
    describe_run(options, "", header);
}

DEFINE_AUTO_SKELETON(offcputime_bpf)

struct run {
    struct offcputime_bpf *bpf;
    struct wait_hooks *hooks;
    struct session *session;
};

static struct error *sweep_before_report(void *context, bool is_last)
{
    const struct run *run = context;

    if (is_last)
        run->bpf->data->window.end = run->session->covers.until;
    return wait_hooks_sweep(run->hooks, run->session->capture);
}

static struct error *offcputime(struct session *session)
{
    const struct offcputime_options *options = (const void *)session->options;
    AUTO(offcputime_bpf) struct offcputime_bpf *bpf = offcputime_bpf__open_opts(&session->loading.options);
    SCOPED(wait_hooks) struct wait_hooks hooks = {0};
    SCOPED(text) struct text header = {0};

    TRY_ALLOC(bpf);
    bpf->rodata->wait_settings = options->waits;
    bpf->rodata->settings.count.by_thread = true; /* the extremes of a count slot have one writer */
    TRY(wait_hooks_configure(&hooks, bpf->obj, &bpf->rodata->wait_settings));

    struct capture_request request = CAPTURE_REQUEST(bpf);
    /* Without sampling, a busy thread sends every stack until the first has been unwound. */
    const bool takes_all = options->waits.exact || hooks.resume == RESUME_NOT_HOOKED;
    request.channel = (struct channel_needs){.buffer_size = channel_size_by_cpus(takes_all ? 16 : 4),
                                             .spare_workspaces = 2};
    request.type = waits;
    request.hides_tracer = true;
    TRY(session_load(session, request, aggregate_sink_open));
    TRY(wait_hooks_attach(&hooks, bpf->obj));
    if (options->shared.verbose)
        console_say(&session->console, "stacks are taken %s", wait_hooks_describe(&hooks));

    /* Each wait is known before the window opens, so none that ends just inside it is missed. */
    capture_start(session->capture);
    TRY(wait_hooks_sweep(&hooks, session->capture));
    bpf->data->window.start = session->covers.from = clock_now();
    session->source =
        (struct event_source){&(struct run){bpf, &hooks, session}, .before_report = sweep_before_report};
    describe(&options->shared, &header);
    return session_run(session, text_string(&header), "");
}

int main(int argc, char **argv)
{
    struct offcputime_options options = {
        .shared = options_for(command_line.tool),
        .waits.filter = {.longest = UINT64_MAX, .task_states = ANY_TASK_STATE, .wait_states = ~0U},
    };

    options.shared.target.exclude_self = true;
    options.shared.style.frames = (struct frame_style){.indent = "    "};
    return tool_main(&command_line, argc, argv, &options.shared, offcputime);
}
