/* stackbuildid: samples stacks as build ids and offsets, and touches nothing of its targets. */
#include "cli/options.h"
#include "session/sampling.h"

#include "stackbuildid.skel.h"

static const struct command_line command_line = {
    .tool = "stackbuildid",
    .operands = "[DURATION] [-- COMMAND [ARG...]]",
    .help =
        "Sample what the CPUs are running, without reading any process's mappings or files. Frames are named "
        "only from -s and /usr/lib/debug. Needs frame pointers; profile does not.\v"
        "Examples:\n"
        "  {prefix}stackbuildid 10                          the whole system, for 10 seconds\n"
        "  {prefix}stackbuildid -s libc.so.6,app -p 185     names from these two files\n"
        "  {prefix}stackbuildid -f -s build/ 30 | flamegraph.pl > cpu.svg",
    .groups = (const struct argp *const[]){&target_options, &thread_options, &sampling_options,
                                           &duration_operand, &counting_options, &format_options,
                                           &short_symbols_option, &naming_options, &raw_option,
                                           &memory_option, &label_options, &output_options, &timeline_option,
                                           &sampling_service_options, &verbose_option, NULL},
};

DEFINE_AUTO_SKELETON(stackbuildid_bpf)

static struct error *sample(struct session *session)
{
    AUTO(stackbuildid_bpf)
    struct stackbuildid_bpf *bpf = stackbuildid_bpf__open_opts(&session->loading.options);

    TRY_ALLOC(bpf);
    return sampling_run(session, CAPTURE_REQUEST(bpf), &bpf->bss->sampling_stride, bpf->progs.on_sample);
}

int main(int argc, char **argv)
{
    struct options options = options_for(command_line.tool);

    options.stacks.unwinding = UNWIND_BUILD_IDS_ONLY;
    options.files.debuginfod = false;
    return tool_main(&command_line, argc, argv, &options, sample);
}
