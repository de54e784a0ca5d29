/* stackcount: counts the stacks that lead to a probe. */
#include "cli/options.h"
#include "session/probing.h"

#include "stackcount.skel.h"

struct stackcount_options {
    struct options shared;
    const char *pattern;
    bool is_regex;
    bool by_process;
    bool timestamps;
};

enum {
    OPTION_DEBUG = 0x100,
};

static const struct argp_option table[] = {
    {"cpu", 'c', "N", 0, "Only this CPU", SECTION_TARGETS},
    {NULL, 0, NULL, 0, "Probes:", SECTION_EVENTS},
    {"regexp", 'r', NULL, 0, "The pattern is a regular expression, not wildcards", 0},
    {NULL, 'D', "TIME", 0, "The same as --duration", 0},
    {NULL, 'i', "TIME", 0, "The same as --interval", SECTION_OUTPUT},
    {"timestamp", 'T', NULL, 0, "Text: start each report with the time", 0},
    {"perpid", 'P', NULL, 0, "Text: count each process on its own", 0},
    {"offset", 's', NULL, 0, "Text: show each frame's offset", 0},
    {"verbose", 'v', NULL, 0, "Text: show each frame's address. Also each cause of loss", 0},
    {"debug", OPTION_DEBUG, NULL, 0, "Each cause of loss, and libbpf's log", 0},
    {0},
};

static struct error *settle(struct stackcount_options *own)
{
    struct options *options = &own->shared;

    if (!own->pattern)
        return error_usage("no pattern; name what to count, as in: {prefix}stackcount c:malloc");
    if (pattern_has_clauses(own->pattern))
        return error_usage(
            "a pattern takes no predicate or format; {prefix}trace -A -U counts stacks with those");
    options->timestamps = own->timestamps; /* as in bcc, an interval alone gives none */
    /* As in bcc, one process is not named over and over. */
    options->style.root = own->by_process && (options->target.pids.count != 1 || options->target.tree)
                              ? ROOT_BRACKETS
                              : ROOT_HIDDEN;
    return NULL;
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct stackcount_options *own = state->input;
    struct options *options = &own->shared;

    switch (key) {
    case 'c':
        return arguments_check(state, parse_cpu("CPU for -c", argument, &options->target.only_cpu));
    case 'D':
        return arguments_check(state, parse_period("duration for -D", argument, &options->duration));
    case 'i':
        return arguments_check(state, parse_period("interval for -i", argument, &options->interval));
    case 'r':
        own->is_regex = true;
        return 0;
    case 'T':
        own->timestamps = true;
        return 0;
    case 'P':
        own->by_process = true;
        return 0;
    case 's':
        options->style.frames.offset = true;
        return arguments_check(state, refuse_file_after_offset(state));
    case 'v':
        options->style.frames.address = ADDRESS_LEFT;
        options->verbose = true;
        return 0;
    case OPTION_DEBUG:
        options->verbose = options->shows_libbpf_log = true;
        return 0;
    case ARGP_KEY_ARG:
        if (own->pattern)
            return ARGP_ERR_UNKNOWN;
        own->pattern = argument;
        return 0;
    case ARGP_KEY_END:
        return arguments_check(state, settle(own));
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct command_line command_line = {
    .tool = "stackcount",
    .operands = "PATTERN [-- COMMAND [ARG...]]",
    .help = "Count the stacks that lead to a function, a tracepoint or a USDT probe.\v"
            "Examples:\n"
            "  {prefix}stackcount submit_bio                   a kernel function, until Ctrl-C\n"
            "  {prefix}stackcount -D 5 'tcp_send*'             each one that matches, for 5 seconds\n"
            "  {prefix}stackcount -P t:sched:sched_switch      a tracepoint, by process\n"
            "  {prefix}stackcount -p 185 c:malloc              a library's function, in one process\n"
            "  {prefix}stackcount -f c:malloc -- ls | flamegraph.pl > malloc.svg",
    .groups = (const struct argp *const[]){&target_options, &thread_options,
                                           &(struct argp){.options = table, .parser = parse},
                                           &overhead_option, STACK_COUNTING_OPTIONS, &service_options, NULL},
};

DEFINE_AUTO_SKELETON(stackcount_bpf)

static struct error *count_stacks(struct session *session)
{
    const struct stackcount_options *options = (const void *)session->options;
    AUTO(stackcount_bpf) struct stackcount_bpf *bpf = stackcount_bpf__open_opts(&session->loading.options);
    SCOPED(probing) struct probing probing = {0};
    SCOPED(text) struct text header = {0};

    TRY_ALLOC(bpf);
    TRY(probing_init(&probing, session));
    TRY(plan_add_pattern(&probing.plan, options->pattern, options->is_regex));

    struct capture_request request = CAPTURE_REQUEST(bpf);
    request.channel.buffer_size = channel_size_by_cpus(8);
    probing.reads_by_bytecode = true;
    TRY(probing_prepare(&probing, &request));
    TRY(session_load(session, request, aggregate_sink_open));
    TRY(probing_attach(&probing, &request));

    text_printf(&header, "Tracing %zu functions for \"",
                probing.plan.sites.count - probing.links.refused.count);
    text_append_escaped(&header, options->pattern);
    text_append(&header, "\"... Hit Ctrl-C to end.\n");
    return session_run(session, text_string(&header), "Detaching...\n");
}

int main(int argc, char **argv)
{
    struct stackcount_options options = {.shared = options_for(command_line.tool)};

    options.shared.target.exclude_self = true;
    options.shared.target.include_idle = true; /* interrupts run there */
    options.shared.style.frames = (struct frame_style){.indent = "  "};
    options.shared.style.count_indent = "    ";
    return tool_main(&command_line, argc, argv, &options.shared, count_stacks);
}
