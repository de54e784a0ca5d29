/* offcputime: sums the time that threads spend off their CPUs, by stack. */
#include "cli/options.h"
#include "session/waiting.h"

#include "offcputime.skel.h"

struct offcputime_options {
    struct options shared;
    bool summary;
};

enum {
    OPTION_SUMMARY = 0x100,
    OPTION_WIDE,
};

static const struct argp_option table[] = {
    {"offset", 's', NULL, 0, "Text: show each frame's offset", SECTION_OUTPUT},
    {"summary", OPTION_SUMMARY, NULL, 0, "A table of threads in place of the stacks", 0},
    {"wide", OPTION_WIDE, NULL, 0, "With --summary: add titles of processes, and the application's frames",
     0},
    {0},
};

static struct error *settle(struct offcputime_options *own)
{
    static const char *const wide_keys[] = {"thread_name", "tid", "pid", "comm", RUNTIME_THREAD_KEY};
    struct options *options = &own->shared;

    if (options->style.wide && !own->summary)
        return error_usage("--wide adds columns to --summary; give that too");
    if (options->style.wide)
        options->default_keys =
            (struct key_list){.items = (const char **)wide_keys, .count = ARRAY_SIZE(wide_keys)};
    if (options->style.frames.offset && options->format == &folded_format)
        return error_usage(
            "folded stacks (-f) have no offsets (-s); drop one, or use --symbols for symbol files");
    if (own->summary && options->discards_reports)
        return error_usage("--summary is a table, which is not pushed; give it a file with -o");
    if (own->summary)
        ignore_ending(options, "--summary is a table");
    if (own->summary && (options->format != &text_format || options->has_label_keys))
        return error_usage(
            "--summary is a table by thread, and goes with no other format and no --labels; drop one");
    if (own->summary)
        options->format = &thread_format;
    return NULL;
}

static error_t parse(int key, char *argument __attribute__((unused)), struct argp_state *state)
{
    struct offcputime_options *own = state->input;
    struct options *options = &own->shared;

    switch (key) {
    case 's':
        options->style.frames.offset = true;
        return arguments_check(state, refuse_file_after_offset(state));
    case OPTION_SUMMARY:
        own->summary = true;
        return 0;
    case OPTION_WIDE:
        options->style.wide = true;
        return 0;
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
    .groups = (const struct argp *const[]){&target_options, &wait_options, &wait_filter_options,
                                           &(struct argp){.options = table, .parser = parse},
                                           &duration_operand, STACK_COUNTING_OPTIONS, &push_options,
                                           &service_options, &verbose_option, NULL},
};

DEFINE_AUTO_SKELETON(offcputime_bpf)

static struct error *offcputime(struct session *session)
{
    AUTO(offcputime_bpf) struct offcputime_bpf *bpf = offcputime_bpf__open_opts(&session->loading.options);
    SCOPED(text) struct text header = {0};

    TRY_ALLOC(bpf);

    SCOPED(waiting) struct waiting waiting = WAITING(session, bpf);
    TRY(waiting_load(&waiting, aggregate_sink_open));
    text_append(&header, "Tracing off-CPU time (us) of ");
    describe_waiters(session->options, &header);
    return waiting_run(&waiting, text_string(&header));
}

int main(int argc, char **argv)
{
    struct offcputime_options options = {.shared = options_for(command_line.tool)};

    return tool_main(&command_line, argc, argv, &options.shared, offcputime);
}
