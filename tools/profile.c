/* profile: samples what the CPUs are running, and counts the stacks. */
#include "cli/arguments.h"
#include "cli/counting.h"

#include "profile.skel.h"

static const struct command_line command_line = {
    .tool = "profile",
    .operands = "[DURATION] [-- COMMAND [ARG...]]",
    .help =
        "Sample what the CPUs are running, and count the stacks. They are whole even for stripped programs "
        "with no frame pointers, and for processes that have exited.\v"
        "Examples:\n"
        "  profile 10                        the whole system, for 10 seconds\n"
        "  profile -p 185                    one process, until Ctrl-C or its end\n"
        "  profile -F 999 -- xz -k big.tar   a command, from its first instruction\n"
        "  profile -f 30 | flamegraph.pl > cpu.svg\n"
        "  profile -f --labels comm,tid --where thread_name=worker -p 185 10",
    .groups = (const struct argp *const[]){&target_options, &thread_options, &sampling_options,
                                           &counting_options, &reach_options, &short_symbols_option,
                                           &naming_options, &download_options, &output_options, NULL},
};

DEFINE_AUTO_SKELETON(profile_bpf)

static struct error *profile(struct session *session)
{
    const struct options *options = session->options;
    AUTO(profile_bpf) struct profile_bpf *bpf = profile_bpf__open();
    SCOPED(counting) struct counting counting = {0};
    SCOPED(perf_events) struct perf_events clocks = {0};
    SCOPED(text) struct text header = {0};

    TRY_ALLOC(bpf);
    TRY(counting_load(&counting, session, CAPTURE_REQUEST(bpf, sampling_rate(&options->sampling))));
    TRY(sampler_attach(&options->sampling, bpf->progs.on_sample, &clocks));
    describe_sampling(options, &header);
    TRY(session_run(session, text_string(&header)));
    perf_events_deinit(&clocks);
    return counting_report(&counting);
}

int main(int argc, char **argv)
{
    SCOPED(options) struct options options = options_for(command_line.tool);
    struct session session;
    bool answered = false;

    struct error *error =
        arguments_parse(&command_line, argc, argv, &options, &options.target.command, &answered);
    if (error || answered)
        return conclude(options.tool, error);
    return session_close(&session, session_open(&session, &options, "samples") ?: profile(&session));
}
