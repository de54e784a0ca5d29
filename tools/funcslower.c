/* funcslower: prints each call that takes long, and where its time went. */
#include "cli/options.h"
#include "formats/slow_calls.h"
#include "probe/types/calling.h"
#include "session/inside_sink.h"

#include "funcslower.skel.h"

#define LONGEST_THRESHOLD 1e12 /* in either unit */

struct funcslower_options {
    struct options shared;
    struct timed_functions functions;
    struct slow_call_layout layout;
    double threshold; /* in the layout's unit */
    bool looks_inside;
};

enum {
    OPTION_BETWEEN = 0x100,
    OPTION_INSIDE,
};

static const struct argp_option table[] = {
    {NULL, 0, NULL, 0, "Probes:", SECTION_EVENTS},
    {"min-ms", 'm', "MS", 0, "Only calls that take this many milliseconds (default 1)", 0},
    {"min-us", 'u', "US", 0, "The same in microseconds, which the rows then show", 0},
    {"between", OPTION_BETWEEN, NULL, 0, "Time from the first of two probes to the second, on one thread", 0},
    {NULL, 0, NULL, 0, "Stacks:", SECTION_STACKS},
    {"user-stack", 'U', NULL, 0, "Add the user stack", 0},
    {"kernel-stack", 'K', NULL, 0, "Add the kernel stack", 0},
    {"inside", OPTION_INSIDE, NULL, 0, "Where each slow call's time went, on and off the CPU", 0},
    {"arguments", 'a', "N", 0, "Show the first N arguments", SECTION_OUTPUT},
    {"timestamp", 't', NULL, 0, "A column of seconds since the start", 0},
    {"time", 'T', NULL, 0, "A column with the time of day", 0},
    {0},
};

static struct error *parse_threshold(struct funcslower_options *own, int key, const char *text)
{
    char *end;

    own->layout.in_microseconds = key == 'u';
    own->threshold = strtod(text, &end);
    if (end != text && !*end && own->threshold >= 0 && own->threshold <= LONGEST_THRESHOLD)
        return NULL;
    return error_usage("'%s' is no threshold for -%c; give a number, such as 10 or 0.5", text, key);
}

static struct error *settle(struct funcslower_options *own)
{
    struct options *options = &own->shared;
    struct slow_call_layout *layout = &own->layout;
    const bool has_choice = layout->kernel_stack || layout->user_stack;
    const bool takes_both = options->format->append_event ? own->looks_inside : !has_choice;

    if (own->functions.is_between && layout->argument_count)
        return error_usage("-a shows a function's arguments, and --between times no function; keep one");
    layout->is_json = options->format == &json_format;
    options->stacks.kernel = takes_both || layout->kernel_stack;
    options->stacks.user = takes_both || layout->user_stack;
    return timed_functions_check(&own->functions, options->tool);
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct funcslower_options *own = state->input;
    struct event_style *style = &own->shared.event_style;
    struct error *error = NULL;
    uint64_t number = 0;

    switch (key) {
    case 'm':
    case 'u':
        error = parse_threshold(own, key, argument);
        break;
    case OPTION_BETWEEN:
        own->functions.is_between = true;
        break;
    case 'U':
        own->layout.user_stack = true;
        break;
    case 'K':
        own->layout.kernel_stack = true;
        break;
    case OPTION_INSIDE:
        own->looks_inside = true;
        break;
    case 'a':
        error = parse_number("number of arguments for -a", argument, 0, CALL_ARGUMENTS, &number);
        own->layout.argument_count = (uint32_t)number;
        break;
    case 't':
    case 'T':
        style->time = key == 'T' || style->time == TIME_OF_DAY ? TIME_OF_DAY : TIME_IN_SECONDS;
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
    .tool = "funcslower",
    .operands = "PATTERN... [-- COMMAND [ARG...]]",
    .help =
        "Print each call that takes long, with its arguments, result and stacks, and where its time went.\v"
        "Examples:\n"
        "  {prefix}funcslower -a 1 -U c:nanosleep -- sleep 0.1      who called it, and with what\n"
        "  {prefix}funcslower -p 185 -m 100 --inside ./app:serve   what each slow one did",
    .groups =
        (const struct argp *const[]){&target_options, &thread_options,
                                     &(struct argp){.options = table, .parser = parse}, &overhead_option,
                                     &format_options, &unwind_options, &naming_options, &download_options,
                                     &raw_option, &save_option, &memory_option, &label_options,
                                     &output_options, &verbose_option, NULL},
};

DEFINE_AUTO_SKELETON(funcslower_bpf)

static struct slow_call_settings settings_for(const struct funcslower_options *options,
                                              const struct plan *plan)
{
    struct slow_call_settings settings = {
        .shortest = (uint64_t)(options->threshold *
                               (double)(options->layout.in_microseconds ? MICROSECOND : MILLISECOND)),
        .argument_count = options->layout.argument_count,
        .looks_inside = options->looks_inside,
        .weighs_by_time = options->looks_inside && !options->shared.format->append_event,
    };

    for (size_t i = 0; i < CALL_ARGUMENTS; i++) {
        settings.registers[i] = calling_argument(i).terms[0].input - INPUT_REGISTER;
        settings.go_registers[i] = calling_go_argument(i, true).terms[0].input - INPUT_REGISTER;
    }
    VECTOR_FOR_EACH (site, &plan->sites)
        settings.has_goroutines |= site->has_goroutine;
    return settings;
}

static struct error *find_slow_calls(struct session *session)
{
    const struct funcslower_options *options = (const void *)session->options;
    const bool has_rows = options->shared.format->append_event;
    sink_opener *const open_sink = has_rows ? event_sink_open : aggregate_sink_open;
    AUTO(funcslower_bpf) struct funcslower_bpf *bpf = funcslower_bpf__open_opts(&session->loading.options);
    SCOPED(timing) struct timing timing = {0};
    SCOPED(inside) struct inside inside = {.timing = &timing, .passes_parts = !has_rows};
    SCOPED(sampler) struct sampler sampler = {0};
    SCOPED(text) struct text header = {0};
    struct slow_call_layout layout = options->layout;
    struct sink *sink = NULL;

    TRY_ALLOC(bpf);

    struct capture_request request = CAPTURE_REQUEST(bpf);
    TRY(timing_prepare(&timing, session, &options->functions, &request));
    bpf->rodata->slow = settings_for(options, &timing.probing.plan);
    request.type.full_buffer_hint = "raise the threshold, or narrow the target";
    request.type.measure = bpf->rodata->slow.weighs_by_time ? "wall" : NULL;
    request.type.unit = request.type.measure ? NANOSECONDS : NULL;
    bpf_program__set_autoload(bpf->progs.on_sample, options->looks_inside);
    bpf_program__set_autoload(bpf->progs.on_switch, options->looks_inside);
    if (options->looks_inside) {
        bpf_map__set_max_entries(bpf->maps.depths, bpf_map__max_entries(bpf->maps.entries));
        TRY(inside_load(&inside, session, request, open_sink, &sink));
        TRY(loader_attach(bpf->progs.on_switch, &bpf->links.on_switch));
        TRY(sampler_init(&sampler, &(struct sampling){.frequency = CALL_SAMPLE_RATE, .cpu = -1},
                         bpf->progs.on_sample, session->target));
    } else {
        TRY(session_load(session, request, open_sink));
        sink = session->pipeline.sink;
    }
    TRY(probing_attach(&timing.probing, &request));

    layout.call = &timing.call;
    layout.parts = &inside.parts;
    if (has_rows) {
        event_sink_set_printer(sink, slow_calls_printer(&layout));
        session->shows_status &= !output_path_is_stdout(options->shared.output_path);
        text_printf(&header, "Tracing function calls slower than %g %s... Ctrl+C to quit.\n",
                    options->threshold, layout.in_microseconds ? "us" : "ms");
        slow_calls_append_titles(&layout, &options->shared.event_style, &header);
    }
    return session_run(session, text_string(&header), "");
}

int main(int argc, char **argv)
{
    struct funcslower_options options = {.shared = options_for(command_line.tool), .threshold = 1};

    options.shared.target.exclude_self = true;
    return tool_main(&command_line, argc, argv, &options.shared, find_slow_calls);
}
