/* trace: prints the events of probes, with their values and stacks. */
#include "base/file.h"
#include "capture/probe_events.h"
#include "cli/options.h"
#include "session/probing.h"

#include "trace.skel.h"

struct trace_options {
    struct options shared;
    const char *probes[PLAN_MAX_PROBES];
    size_t probe_count;
    const char *list_pattern;
    uint64_t string_size;
    uint64_t buffer_pages;
    bool byte_lists;
};

enum {
    OPTION_UID = 0x100,
    OPTION_LIST,
    OPTION_FORMAT,
};

static const struct argp_option table[] = {
    {"cgroup-path", 'c', "PATH", 0, "The same as --cgroup", SECTION_TARGETS},
    {"uid", OPTION_UID, "UID", 0, "Only this user", 0},
    {"name", 'n', "TEXT", 0, "Only threads with this in their name", 0},
    {"include-self", 'S', NULL, 0, "trace's own events too", 0},
    {NULL, 0, NULL, 0, "Probes:", SECTION_EVENTS},
    {"list", OPTION_LIST, "PATTERN", 0, "Show the probes that match, with their arguments", 0},
    {"msg-filter", 'f', "TEXT", 0, "Only events with this in their message", 0},
    {"max-events", 'M', "N", 0, "Stop after N events", 0},
    {"string-size", 'Z', "N", 0, "Bytes of each %s (default 80)", 0},
    {"bin_cmp", 'B', NULL, 0, "STRCMP takes a list of bytes: \"{0x6c, 0x00}\"", 0},
    {"buffer-pages", 'b', "N", 0, "Pages of buffer for each CPU", 0},
    {"include", 'I', "HEADER", 0, "Ignored: types come from BTF and DWARF", 0},
    {NULL, 0, NULL, 0, "Stacks:", SECTION_STACKS},
    {"kernel-stack", 'K', NULL, 0, "Add the kernel stack", 0},
    {"user-stack", 'U', NULL, 0, "Add the user stack", 0},
    {"address", 'a', NULL, 0, "Show each frame's address", 0},
    {"sym_file_list", 's', "PATH,...", 0, "The same as --symbols", SECTION_NAMES},
    {"format", OPTION_FORMAT, "FORMAT", 0, "text (default) or json", SECTION_OUTPUT},
    {"aggregate", 'A', NULL, 0, "Count equal events, and print them at the end", 0},
    {"timestamp", 't', NULL, 0, "A column of seconds since the start", 0},
    {"unix-timestamp", 'u', NULL, 0, "With -t: since 1970", 0},
    {"time", 'T', NULL, 0, "A column with the time of day", 0},
    {"print_cpu", 'C', NULL, 0, "A column with the CPU", 0},
    {0},
};

static bool *switch_for(struct trace_options *own, int key)
{
    /* clang-format off */
    switch (key) {
    case 'K': return &own->shared.stacks.kernel;
    case 'U': return &own->shared.stacks.user;
    case 'B': return &own->byte_lists;
    case 'A': return &own->shared.counts_equal_events;
    case 'a': return &own->shared.event_style.addresses;
    case 'u': return &own->shared.event_style.since_epoch;
    case 'C': return &own->shared.event_style.cpu;
    default:  return NULL;
    }
    /* clang-format on */
}

static struct error *add_probe(struct trace_options *own, const char *text)
{
    if (own->probe_count == PLAN_MAX_PROBES)
        return error_usage("more than %d probes; split them over several runs", PLAN_MAX_PROBES);
    own->probes[own->probe_count++] = text;
    return NULL;
}

static struct error *settle(struct trace_options *own)
{
    heed_ending(&own->shared);
    ignore_ending(&own->shared, "only stackcount draws the stacks of calls");
    if (!own->shared.format->append_event)
        return error_usage("trace writes text or json, and not what %s asks for; stackcount counts stacks",
                           own->shared.output_path);
    if (own->shared.counts_equal_events && own->shared.format == &json_format)
        return error_usage("-A is for text; leave it out, and count the JSON with jq");
    if (own->list_pattern && own->probe_count)
        return error_usage(
            "--list takes one pattern and no probes; quote the pattern, so that the shell leaves it whole");
    if (!own->list_pattern && !own->probe_count)
        return error_usage("no probe; name one, as in: {prefix}trace 'c:open \"%%s\", arg1'");
    return NULL;
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct trace_options *own = state->input;
    struct sample_filter *filter = &own->shared.filter;
    struct event_style *style = &own->shared.event_style;
    struct target_spec *target = &own->shared.target;
    struct error *error = NULL;
    uint64_t number = 0;

    switch (key) {
    case 'c':
        target->cgroup = argument;
        break;
    case OPTION_UID:
        error = parse_number("user id for --uid", argument, 0, UINT32_MAX - 1, &number);
        target->only_uid = (int64_t)number;
        break;
    case 'n':
        filter->name_part = argument;
        break;
    case 'S':
        target->exclude_self = false;
        break;
    case OPTION_LIST:
        own->list_pattern = argument;
        break;
    case 'f':
        filter->message_part = argument;
        break;
    case 'M':
        error = parse_number("count for -M", argument, 1, INT64_MAX, &filter->max_events);
        break;
    case 'Z':
        error = parse_number("size for -Z", argument, 1, VM_MAX_STRING_SIZE, &own->string_size);
        break;
    case 'b':
        error = parse_number("number of pages for -b", argument, 1, 1 << 20, &own->buffer_pages);
        break;
    case 'I':
        break;
    case 's':
        error = parse_symbol_paths(argument, &own->shared);
        break;
    case OPTION_FORMAT:
        own->shared.format = format_named(argument);
        if (!own->shared.format || !own->shared.format->append_event)
            error = error_usage("trace has no format '%s'; use text or json", argument);
        break;
    case 't':
    case 'T':
        style->time = MAX(style->time, key == 't' ? TIME_IN_SECONDS : TIME_OF_DAY);
        break;
    case ARGP_KEY_ARG:
        error = add_probe(own, argument);
        break;
    case ARGP_KEY_END:
        error = settle(own);
        break;
    default:
        if (!switch_for(own, key))
            return ARGP_ERR_UNKNOWN;
        *switch_for(own, key) = true;
    }
    return arguments_check(state, error);
}

static const struct command_line command_line = {
    .tool = "trace",
    .operands = "PROBE... [-- COMMAND [ARG...]]",
    .help =
        "Print each hit of a function, a return, a tracepoint or a USDT probe, with values and whole stacks. "
        "wholestack-probes(7) describes the probes.\v"
        "Examples:\n"
        "  {prefix}trace -U p:c:inet_pton                    who calls it\n"
        "  {prefix}trace 'sys_openat \"%s\", filename' -- ls   a system call, in a command\n"
        "  {prefix}trace 'r:c:read (retval == -1) \"fd %d\", arg1' -p 185\n"
        "  {prefix}trace 'r::vfs_read ($latency > 1000000) \"%lu ns\", $latency'\n"
        "  {prefix}trace 't:block:block_rq_complete \"%d\", args->nr_sector'\n"
        "  {prefix}trace --list 'c:inet_*'",
    .groups = (const struct argp *const[]){&target_options, &thread_options,
                                           &(struct argp){.options = table, .parser = parse},
                                           &overhead_option, &unwind_options, &naming_options,
                                           &download_options, &raw_option, &save_option, &memory_option,
                                           &label_options, &output_options, &verbose_option, NULL},
};

DEFINE_AUTO_SKELETON(trace_bpf)

static struct error *list(struct session *session, struct plan *plan, const char *pattern)
{
    SCOPED(text) struct text lines = {0};

    TRY(plan_list(plan, pattern, &lines));
    fputs(text_string(&lines), output_stream(session->output));
    return output_commit(session->output);
}

static const char *hint_for_full_buffer(uint64_t size)
{
    const uint64_t largest = channel_largest_size();

    /* A size is rounded up to a power of two. */
    if (size <= largest / 2)
        return "raise -b, or add a predicate";
    return largest < LARGEST_RING ? "raise -b and the limit on memory, or add a predicate"
                                  : "add a predicate";
}

static void append_titles(const struct event_style *style, const struct plan *plan, struct text *text)
{
    bool has_messages = false;

    VECTOR_FOR_EACH (site, &plan->attachments)
        has_messages |= site->probe->has_format;
    text_format_append_titles(style, has_messages, text);
}

static struct error *trace(struct session *session)
{
    const struct trace_options *options = (const void *)session->options;
    AUTO(trace_bpf) struct trace_bpf *bpf = trace_bpf__open_opts(&session->loading.options);
    SCOPED(probing) struct probing probing = {0};
    SCOPED(probe_events) struct probe_events events = {0};
    SCOPED(text) struct text titles = {0};

    TRY_ALLOC(bpf);
    TRY(probing_init(&probing, session));
    if (options->list_pattern)
        return list(session, &probing.plan, options->list_pattern);
    TRY(plan_add_probes(&probing.plan, options->probes, options->probe_count, options->byte_lists));

    struct capture_request request = CAPTURE_REQUEST(bpf);
    request.channel.buffer_size = options->buffer_pages * (uint64_t)getpagesize() * possible_cpu_count()
                                      ?: channel_size_by_cpus(options->shared.stacks.user ? 8 : 4);
    probing.reads_by_bytecode = true;
    TRY(probing_prepare(&probing, &request));
    probe_events_init(&events, &probing.plan, (uint32_t)options->string_size, &bpf->rodata->probe_settings,
                      &request);
    request.channel.wake_interval = 20 * MILLISECOND; /* the longest that an event waits to be printed */
    request.type.full_buffer_hint = hint_for_full_buffer(request.channel.buffer_size);
    request.type.full_table_hint = "too many events differ for -A; print less that varies";
    TRY(session_load(session, request, event_sink_open));
    TRY(probing_attach(&probing, &request));

    session->shows_status &=
        options->shared.counts_equal_events || !output_path_is_stdout(options->shared.output_path);
    append_titles(&options->shared.event_style, &probing.plan, &titles);
    return session_run(session, text_string(&titles), "");
}

int main(int argc, char **argv)
{
    struct trace_options options = {
        .shared = options_for(command_line.tool),
        .string_size = 80,
    };

    options.shared.stacks.kernel = options.shared.stacks.user = false;
    options.shared.target.exclude_self = true;
    options.shared.target.include_idle = true; /* interrupts run there */
    return tool_main(&command_line, argc, argv, &options.shared, trace);
}
