/* funclatency: a histogram, and percentiles, of the time that calls take. */
#include <errno.h>
#include <sys/mman.h>

#include "cli/options.h"
#include "session/latency_sink.h"

#include "funclatency.skel.h"

struct funclatency_options {
    struct options shared;
    struct timed_functions functions;
    const struct latency_unit *unit;
    bool by_function;
};

enum {
    OPTION_BETWEEN = 0x100,
    OPTION_FORMAT,
};

static const struct argp_option table[] = {
    {NULL, 'c', "PATH", 0, "The same as --cgroup", SECTION_TARGETS},
    {NULL, 'd', "TIME", 0, "The same as --duration", 0},
    {NULL, 0, NULL, 0, "Probes:", SECTION_EVENTS},
    {"regexp", 'r', NULL, 0, "The pattern is a regular expression, not wildcards", 0},
    {"between", OPTION_BETWEEN, NULL, 0, "Time from the first of two probes to the second, on one thread", 0},
    {"level", 'l', "N", 0, "Ignored: nested calls are all timed", 0},
    {"kprobes", 'k', NULL, 0, "Ignored: the hook is chosen for each function", 0},
    {"interval", 'i', "TIME", 0, "Report this often", SECTION_OUTPUT},
    {"microseconds", 'u', NULL, 0, "Text: in microseconds, not nanoseconds", 0},
    {"milliseconds", 'm', NULL, 0, "Text: in milliseconds", 0},
    {"function", 'F', NULL, 0, "A histogram for each function", 0},
    {"timestamp", 'T', NULL, 0, "Text: start each report with the time", 0},
    {"format", OPTION_FORMAT, "FORMAT", 0, "text (default) or json", 0},
    {0},
};

static struct error *settle(struct funclatency_options *own)
{
    struct options *options = &own->shared;

    heed_ending(options);
    ignore_ending(options, "funclatency draws no pictures");
    if (!options->format->append_event)
        return error_usage("funclatency writes text or json, and not %s", options->format->name);
    if (options->format == &json_format)
        own->unit = &in_nanoseconds;
    options->shows_all_labels = false;
    return timed_functions_check(&own->functions, options->tool);
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct funclatency_options *own = state->input;
    struct options *options = &own->shared;
    struct error *error = NULL;

    switch (key) {
    case 'c':
        options->target.cgroup = argument;
        break;
    case 'd':
        error = parse_period("duration for -d", argument, &options->duration);
        break;
    case 'r':
        own->functions.is_regex = true;
        break;
    case OPTION_BETWEEN:
        own->functions.is_between = true;
        break;
    case 'l':
    case 'k':
        break;
    case 'i':
        error = parse_period("interval for -i", argument, &options->interval);
        break;
    case 'u':
    case 'm':
        own->unit = key == 'm' || own->unit == &in_milliseconds ? &in_milliseconds : &in_microseconds;
        break;
    case 'F':
        own->by_function = true;
        break;
    case 'T':
        options->timestamps = true;
        break;
    case OPTION_FORMAT:
        if (!(options->format = format_named(argument)))
            error = error_usage("funclatency has no format '%s'; use text or json", argument);
        break;
    case ARGP_KEY_ARG:
        error = timed_functions_add(&own->functions, argument);
        break;
    case ARGP_KEY_END:
        error = settle(own);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return arguments_check(state, error);
}

static const struct command_line command_line = {
    .tool = "funclatency",
    .operands = "PATTERN... [-- COMMAND [ARG...]]",
    .help = "Time the calls of functions, and print a histogram with percentiles.\v"
            "Examples:\n"
            "  {prefix}funclatency -u sys_openat -- ls         a system call, in a command\n"
            "  {prefix}funclatency -p 185 -d 5 c:malloc        a library's function, in one process\n"
            "  {prefix}funclatency -p 185 -F -i 1 'c:?alloc'   each that matches, every second",
    .groups =
        (const struct argp *const[]){&target_options, &thread_options,
                                     &(struct argp){.options = table, .parser = parse}, &overhead_option,
                                     &memory_option, &label_options, &output_options, &verbose_option, NULL},
};

DEFINE_AUTO_SKELETON(funclatency_bpf)

static struct error *report(struct session *session, struct timing *timing, struct histogram *in_kernel)
{
    const struct funclatency_options *options = (const void *)session->options;
    SCOPED(text) struct text header = {0};

    latency_sink_set_source(session->pipeline.sink,
                            (struct latency_source){timing, options->unit, options->by_function, in_kernel});
    text_printf(&header, "Tracing %zu functions for \"", timing->probing.plan.timed.count);
    for (size_t i = 0; i < options->functions.count; i++) {
        text_append(&header, i ? " " : "");
        text_append_escaped(&header, options->functions.patterns[i]);
    }
    text_append(&header, "\"... Hit Ctrl-C to end.\n");
    return session_run(session, text_string(&header), "Detaching...\n");
}

static struct error *time_calls(struct session *session)
{
    const struct funclatency_options *options = (const void *)session->options;
    AUTO(funclatency_bpf) struct funclatency_bpf *bpf = funclatency_bpf__open_opts(&session->loading.options);
    SCOPED(timing) struct timing timing = {0};

    TRY_ALLOC(bpf);

    struct capture_request request = CAPTURE_REQUEST(bpf);
    TRY(timing_prepare(&timing, session, &options->functions, &request));
    request.type.full_buffer_hint = "leave out --labels and --where, or narrow the target";
    request.type.full_table_hint = "pick labels with fewer values, or use --interval";

    const size_t count = options->by_function ? timing.probing.plan.timed.count : 1;
    bpf_map__set_max_entries(bpf->maps.histograms, (uint32_t)count);
    bpf->rodata->latency = (struct latency_settings){
        .scale = options->unit->scale,
        .by_function = options->by_function,
        .sends_calls = options->shared.label_keys.count || options->shared.filter.conditions.count,
    };
    TRY(session_load(session, request, latency_sink_open));
    TRY(probing_attach(&timing.probing, &request));

    struct histogram *in_kernel = mmap(NULL, count * sizeof(*in_kernel), PROT_READ | PROT_WRITE, MAP_SHARED,
                                       bpf_map__fd(bpf->maps.histograms), 0);
    if (in_kernel == MAP_FAILED)
        return error_errno(errno, "cannot map the histograms");

    struct error *error = report(session, &timing, in_kernel);
    munmap(in_kernel, count * sizeof(*in_kernel));
    return error;
}

int main(int argc, char **argv)
{
    struct funclatency_options options = {.shared = options_for(command_line.tool), .unit = &in_nanoseconds};

    options.shared.stacks.kernel = options.shared.stacks.user = false;
    options.shared.target.exclude_self = true;
    options.shared.target.include_idle = true; /* interrupts run there */
    return tool_main(&command_line, argc, argv, &options.shared, time_calls);
}
