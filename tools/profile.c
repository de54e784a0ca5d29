/* profile: samples what the CPUs are running, and counts the stacks. */
#include "cli/options.h"
#include "session/sampling.h"

#include "profile.skel.h"

static const struct command_line command_line = {
    .tool = "profile",
    .operands = "[DURATION] [-- COMMAND [ARG...]]",
    .help =
        "Sample what the CPUs are running, and count the stacks. They are whole even for stripped programs "
        "with no frame pointers, and for processes that have exited.\v"
        "Examples:\n"
        "  {prefix}profile 10                        the whole system, for 10 seconds\n"
        "  {prefix}profile -p 185                    one process, until Ctrl-C or its end\n"
        "  {prefix}profile -F 999 -- xz -k big.tar   a command, from its first instruction\n"
        "  {prefix}profile -f 30 | flamegraph.pl > cpu.svg\n"
        "  {prefix}profile -f --labels comm,tid --where thread_name=worker -p 185 10",
    .groups =
        (const struct argp *const[]){&target_options, &thread_options, &sampling_options,
                                     &short_symbols_option, STACK_COUNTING_OPTIONS, &verbose_option, NULL},
};

DEFINE_AUTO_SKELETON(profile_bpf)

static struct error *profile(struct session *session)
{
    AUTO(profile_bpf) struct profile_bpf *bpf = profile_bpf__open_opts(&session->loading.options);

    TRY_ALLOC(bpf);

    const bool is_plain = session->options->stacks.unwinding == UNWIND_AUTO &&
                          !options_label_needs(session->options).application;
    bpf_program__set_autoload(is_plain ? bpf->progs.on_sample : bpf->progs.on_plain_sample, false);
    return sampling_run(session, CAPTURE_REQUEST(bpf),
                        is_plain ? bpf->progs.on_plain_sample : bpf->progs.on_sample);
}

int main(int argc, char **argv)
{
    struct options options = options_for(command_line.tool);

    return tool_main(&command_line, argc, argv, &options, profile);
}
