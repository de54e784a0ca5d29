/* runqslower: prints each long wait for a CPU, and what it was down to. */
#include <inttypes.h>

#include "capture/wait_hooks.h"
#include "cli/options.h"
#include "formats/slow_waits.h"

#include "runqslower.skel.h"

struct runqslower_options {
    struct options shared;
    uint64_t min_us;
    bool has_min_us;
    const char *name_prefix;
    bool shows_previous;
};

enum {
    OPTION_FORMAT = 0x100,
};

static const struct argp_option table[] = {
    {"tid", 't', "TID,...", 0, "These threads", SECTION_TARGETS},
    {NULL, 'L', NULL, OPTION_ALIAS, NULL, 0},
    {NULL, 'c', "PREFIX", 0, "Only threads whose names start with this", 0},
    {NULL, 0, NULL, 0, "Stacks:", SECTION_STACKS},
    {"user-stack", 'U', NULL, 0, "Add the waiter's user stack", 0},
    {"previous", 'P', NULL, 0, "Columns for the task that had the CPU last", SECTION_OUTPUT},
    {"format", OPTION_FORMAT, "FORMAT", 0, "text (default) or json", 0},
    {0},
};

static struct error *parse_threshold(struct runqslower_options *own, const char *text)
{
    if (own->has_min_us)
        return error_usage(
            "'%s' is a second threshold; --duration says how long to run, and -- goes before a command",
            text);
    own->has_min_us = true;
    return parse_number("threshold in microseconds", text, 0, UINT32_MAX, &own->min_us);
}

static struct error *settle(struct options *options)
{
    heed_ending(options);
    ignore_ending(options, "runqslower draws no pictures");
    if (!options->format->append_event)
        return error_usage(
            "runqslower writes text or json, and not what %s asks for; offcputime counts stacks",
            options->output_path);
    return NULL;
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct runqslower_options *own = state->input;
    struct options *options = &own->shared;
    struct error *error = NULL;

    switch (key) {
    case 't':
    case 'L':
        error = parse_tids(options, key, argument);
        break;
    case 'c':
        own->name_prefix = argument;
        if (strlen(argument) >= NAME_SIZE)
            error = error_usage("the kernel keeps %d bytes of a thread's name; shorten -c", NAME_SIZE - 1);
        break;
    case 'U':
        options->stacks.user = true;
        break;
    case 'P':
        own->shows_previous = true;
        break;
    case OPTION_FORMAT:
        options->format = format_named(argument);
        if (!options->format || !options->format->append_event)
            error = error_usage("runqslower has no format '%s'; use text or json", argument);
        break;
    case ARGP_KEY_ARG:
        error = parse_threshold(own, argument);
        break;
    case ARGP_KEY_END:
        error = settle(options);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return arguments_check(state, error);
}

static const struct command_line command_line = {
    .tool = "runqslower",
    .operands = "[MIN_US] [-- COMMAND [ARG...]]",
    .help =
        "Print each wait for a CPU that is longer than MIN_US (default 10000), with its cause: a cgroup's "
        "quota, or the task that had the CPU.\v"
        "Examples:\n"
        "  {prefix}runqslower -p 185 0       every wait of one process, and who is to blame\n"
        "  {prefix}runqslower -U -t 191 0    where each held up one thread",
    .groups = (const struct argp *const[]){&target_options, &(struct argp){.options = table, .parser = parse},
                                           &unwind_options, &naming_options, &download_options, &raw_option,
                                           &save_option, &memory_option, &label_options, &output_options,
                                           &verbose_option, NULL},
};

static const struct sample_type slow_wait_type = {
    .events = "waits",
    .counters =
        {
            [SLOW_WAITS_WITHOUT_STORAGE] =
                {COUNTS_UNSEEN, "untimed",
                 "{} more of any length not timed (the kernel gave no storage for their threads)"},
            [SLOW_WAITS_WITHOUT_SWITCH] = {COUNTS_UNSEEN, "untimed",
                                           "{} more of any length not timed (the kernel skipped our hook, or "
                                           "a thread left the target)"},
            [SLOW_WAITS_WITHOUT_RESUME] = {COUNTS_LOSS, "resume missed",
                                           "the kernel skipped the hook that takes stacks and labels"},
        },
    .full_buffer_hint = "raise the threshold, or narrow the target",
};

static struct error *decode(void *context, const struct stack_decoder *stacks __attribute__((unused)),
                            struct bytes bytes, struct sample *sample)
{
    struct slow_waits *waits = context;
    const struct slow_wait_section *own = (const void *)(bytes.data - sizeof(own->section));

    if (bytes.size != sizeof(*own) - sizeof(own->section))
        return error_new("BPF sent a record that is no wait");
    waits->wait = own->wait;
    wait_causes_find(&own->wait, &own->history, &waits->causes);
    sample->labels.wait = waits->causes.items[0].kind == CAUSE_THROTTLED ? WAIT_FOR_QUOTA : WAIT_FOR_CPU;
    return NULL;
}

static struct slow_wait_settings settings_for(const struct runqslower_options *options)
{
    /* So that a wait shows as more than `min_us`, once it is rounded. */
    struct slow_wait_settings settings = {.shortest = options->min_us * MICROSECOND +
                                                      (options->min_us ? MICROSECOND / 2 : 1)};

    /* A history's step is about a sixteenth of that, from 16 microseconds to a millisecond. */
    settings.step_bits = 14;
    while (settings.step_bits < 20 && settings.shortest >> settings.step_bits > 24)
        settings.step_bits++;
    memcpy(settings.name_prefix, options->name_prefix, strlen(options->name_prefix));
    return settings;
}

/* A thread's memory can be read only once it runs again. */
static struct error *choose_hooks(const struct options *options, struct runqslower_bpf *bpf,
                                  struct wait_hooks *hooks)
{
    const bool reads_memory = options->stacks.user || options_label_needs(options).application;

    TRY(wait_hooks_configure_resume(hooks, bpf->obj, reads_memory));
    bpf->rodata->slow.sends_on_resuming = hooks->resume != RESUME_NOT_HOOKED;
    if (options->stacks.user && hooks->resume == RESUME_NOT_HOOKED)
        return error_new("-U needs the tracepoint sched_exit_tp or kprobes, and this kernel has neither; "
                         "offcputime --state preempted has the stacks");
    return NULL;
}

/* We wait for the same CPUs as the targets, so the buffer has to last for seconds in which we hardly run. A
 * thread can have a thousand short waits in each, and stacks double their size. */
static uint64_t buffer_size(const struct runqslower_options *options)
{
    return channel_size_by_cpus(options->shared.stacks.user && options->min_us < 1000 ? 32 : 8);
}

DEFINE_AUTO_SKELETON(runqslower_bpf)

static struct error *runqslower(struct session *session)
{
    const struct runqslower_options *options = (const void *)session->options;
    AUTO(runqslower_bpf) struct runqslower_bpf *bpf = runqslower_bpf__open_opts(&session->loading.options);
    SCOPED(slow_waits)
    struct slow_waits waits = {.is_json = options->shared.format == &json_format,
                               .shows_previous = options->shows_previous};
    SCOPED(wait_hooks) struct wait_hooks hooks = {0};
    SCOPED(text) struct text header = {0};

    TRY_ALLOC(bpf);
    bpf->rodata->slow = settings_for(options);
    TRY(choose_hooks(&options->shared, bpf, &hooks));

    struct capture_request request = CAPTURE_REQUEST(bpf);
    request.type = slow_wait_type;
    request.decoder = (struct tool_decoder){.decode = decode, .context = &waits, .adds_labels = true};
    request.channel = (struct channel_needs){.buffer_size = buffer_size(options),
                                             .tool_section_size = sizeof(struct slow_wait_section),
                                             .spare_workspaces = 2};
    TRY(session_load(session, request, event_sink_open));
    event_sink_set_printer(session->pipeline.sink, slow_waits_printer(&waits));
    TRY(wait_hooks_attach_resume(&hooks, bpf->obj));
    TRY(loader_attach(bpf->progs.on_switch, &bpf->links.on_switch));
    TRY(loader_attach(bpf->progs.on_migration, &bpf->links.on_migration));
    TRY(loader_attach(bpf->progs.on_wakeup, &bpf->links.on_wakeup));
    TRY(loader_attach(bpf->progs.on_new_thread, &bpf->links.on_new_thread));

    session->shows_status &= !output_path_is_stdout(options->shared.output_path);
    text_printf(&header, "Tracing run queue latency higher than %" PRIu64 " us\n", options->min_us);
    slow_waits_append_titles(&waits, &header);
    return session_run(session, text_string(&header), "");
}

int main(int argc, char **argv)
{
    struct runqslower_options options = {
        .shared = options_for(command_line.tool), .min_us = 10000, .name_prefix = ""};

    options.shared.stacks.kernel = options.shared.stacks.user = false;
    options.shared.target.exclude_self = true;
    options.shared.event_style.time = TIME_OF_DAY;
    return tool_main(&command_line, argc, argv, &options.shared, runqslower);
}
