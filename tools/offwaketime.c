/* offwaketime: sums the time that threads spend off their CPUs, by their stack and that of their waker. */
#include "cli/options.h"
#include "session/waiting.h"

#include "offwaketime.skel.h"

struct offwaketime_options {
    struct options shared;
    uint64_t hops;
    bool summary;
    bool busy;
};

enum {
    OPTION_CHAIN = 0x100,
    OPTION_ALL_WAKERS,
    OPTION_BUSY,
    OPTION_SUMMARY,
};

static const struct argp_option table[] = {
    {"chain", OPTION_CHAIN, "N", 0, "Add what the waker had itself been waiting for, N hops deep",
     SECTION_EVENTS},
    {"all-wakers", OPTION_ALL_WAKERS, NULL, 0, "Take the user stacks of wakers that are no targets, too", 0},
    {"busy", OPTION_BUSY, NULL, 0, "Leave out the threads' waits for work", 0},
    {"summary", OPTION_SUMMARY, NULL, 0, "Who waited on whom and where, in place of the stacks",
     SECTION_OUTPUT},
    {0},
};

static struct error *settle(struct offwaketime_options *own)
{
    static const char *const keys[] = {"thread_name", "tid", "pid", RUNTIME_THREAD_KEY, WAIT_KEY};
    struct options *options = &own->shared;

    if (options->target.maps_everything && !options->stacks.user)
        return error_usage("--all-wakers adds user stacks, which -K leaves out; drop one");
    if (own->busy && options->naming.raw)
        return error_usage("--busy goes by the names of frames, which --raw leaves out; drop one");
    options->implied_needs.application = options->waits.by_kind = own->busy;
    if (!own->summary)
        return NULL;
    ignore_ending(options, "--summary is a table");
    if (options->format != &text_format || options->has_label_keys)
        return error_usage("--summary is a table, and goes with no other format and no --labels; drop one");
    options->format = &waker_format;
    options->default_keys = (struct key_list){.items = (const char **)keys, .count = ARRAY_SIZE(keys)};
    options->style.wide = options->waits.by_kind = true;
    return NULL;
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct offwaketime_options *own = state->input;

    switch (key) {
    case OPTION_CHAIN:
        return arguments_check(
            state, parse_number("number of hops for --chain", argument, 0, MOST_HOPS, &own->hops));
    case OPTION_ALL_WAKERS:
        own->shared.target.maps_everything = true;
        return 0;
    case OPTION_BUSY:
        own->busy = true;
        return 0;
    case OPTION_SUMMARY:
        own->summary = true;
        return 0;
    case ARGP_KEY_END:
        return arguments_check(state, settle(own));
    case ARGP_KEY_SUCCESS:
        own->shared.waits.by_kind |= own->shared.shows_all_labels;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct command_line command_line = {
    .tool = "offwaketime",
    .operands = "[DURATION] [-- COMMAND [ARG...]]",
    .help = "Sum the microseconds that threads spend blocked, by their stack and the stack that woke them.\v"
            "Examples:\n"
            "  {prefix}offwaketime -p 185 5                       what ends one process's waits\n"
            "  {prefix}offwaketime -p 185 --summary --chain 2 5   who waits on whom, and that one on whom\n"
            "  {prefix}offwaketime -f -p 185 5 | flamegraph.pl --color=chain --countname=us > wake.svg",
    .groups =
        (const struct argp *const[]){&target_options, &wait_options, &wait_filter_options,
                                     &(struct argp){.options = table, .parser = parse}, &duration_operand,
                                     STACK_COUNTING_OPTIONS, &service_options, &verbose_option, NULL},
};

static void describe(const struct options *options, struct text *header)
{
    const struct stack_options *stacks = &options->stacks;

    text_printf(header, "Tracing blocked time (us) by %s off-CPU and waker stack",
                !stacks->kernel ? "user"
                : stacks->user  ? "user + kernel"
                                : "kernel");
    if (options->duration)
        text_printf(header, " for %.13g secs.\n", (double)options->duration / SECOND);
    else
        text_append(header, "... Hit Ctrl-C to end.\n");
}

DEFINE_AUTO_SKELETON(offwaketime_bpf)

static struct error *offwaketime(struct session *session)
{
    const struct offwaketime_options *options = (const void *)session->options;
    AUTO(offwaketime_bpf) struct offwaketime_bpf *bpf = offwaketime_bpf__open_opts(&session->loading.options);
    SCOPED(text) struct text header = {0};

    TRY_ALLOC(bpf);

    SCOPED(waiting) struct waiting waiting = WAITING(session, bpf);
    /* BPF counts no pair of stacks itself. */
    waiting.request.channel.buffer_size = channel_size_by_cpus(options->shared.waits.exact ? 64 : 16);
    waiting.request.wakers = (struct waker_options){.are_taken = true,
                                                    .hops = (uint32_t)options->hops,
                                                    .hides_kernel_stacks = !options->shared.stacks.kernel};
    session->pipeline.wait_kinds.drops_idle = options->busy;
    TRY(waiting_load(&waiting, aggregate_sink_open));
    TRY(loader_attach(bpf->progs.on_poll_ended, &bpf->links.on_poll_ended));
    TRY(loader_attach(bpf->progs.on_packet_queued, &bpf->links.on_packet_queued));
    TRY(loader_attach(bpf->progs.on_packet_received, &bpf->links.on_packet_received));
    TRY(loader_attach(bpf->progs.on_waking, &bpf->links.on_waking));
    describe(&options->shared, &header);
    return waiting_run(&waiting, text_string(&header));
}

int main(int argc, char **argv)
{
    struct offwaketime_options options = {.shared = options_for(command_line.tool)};

    options.shared.style.root = ROOT_TARGET;
    return tool_main(&command_line, argc, argv, &options.shared, offwaketime);
}
